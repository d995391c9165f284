"""What history, regimes, symmetry and placement each give flow_gp, and how it does outside its training.

    python experiments/flow_gp_ablation.py [--jet DIR] [--between DIR]      (about 3 minutes on 2 cores)

--between is a folder of runs at other wind directions, such as rooftop_les.py makes with --angle 33.75.
"""

import dataclasses
from pathlib import Path

import common
import jax

import wr_jax as wr
from wr_jax._internal.backend import one_blas_thread
from wr_jax.placement import PLACEMENTS

COUNTS = (5, 15, 30)


def declared(runs, symmetry):
    return [dataclasses.replace(run, grid=dataclasses.replace(run.grid, symmetry=symmetry)) for run in runs]


def trial(title, method, training, test, layouts, baseline):
    """One row: RMSE at each count, its ratio to `baseline`, the coverage of 90% intervals, and CRPS."""
    layouts = [wr.layout(layout.position, slots=max(COUNTS)) for layout in layouts]
    state = method.fit(jax.random.key(0), training, wr.stack(layouts))
    scores = [common.evaluate(method, state, layout, test) for layout in layouts]
    errors = [score["rmse"] for score in scores]
    cells = (f"{e:.4f} ({e / b:.2f})" for e, b in zip(errors, baseline or errors, strict=True))
    coverage, crps = (
        " ".join(form.format(s[key]) for s in scores) for key, form in (("coverage90", "{:.1%}"), ("crps", "{:.4f}"))
    )
    common.row(title, *cells, coverage, crps)
    return errors


def ablation(name, training, test):
    uniform, unet = common.uniform_layouts(training, COUNTS), [common.AUTHORS_UNET[name][count] for count in COUNTS]
    common.row(f"{name} ({common.ORIGIN[name]}); in brackets, over the authors' UNet", *COUNTS, "90% coverage", "CRPS")
    trial("uniform sensors", wr.FlowGP(), training, test, uniform, unet)
    trial("greedy placement", wr.FlowGP(), training, test, greedy := PLACEMENTS["greedy"](training, COUNTS), unet)
    trial("greedy, smoothed with later readings", wr.SmoothedFlowGP(), training, test, greedy, unet)
    trial("uniform, no history", wr.FlowGP(history=False), training, test, uniform, unet)
    if name == "roof":
        plain = declared(training, "none")
        trial("uniform, no symmetry", wr.FlowGP(), plain, test, uniform, unet)
        trial("uniform, no symmetry or regimes", wr.FlowGP(regimes=False), plain, test, uniform, unet)


def other_directions(training, test, between):
    uniform, runs = common.uniform_layouts(training, COUNTS), wr.rooftop_runs("none")
    common.row("roof (simulated); in brackets, over the row above", *COUNTS, "90% coverage", "CRPS")
    plain = trial("SDT: Kriging", wr.Kriging(), runs[:3], runs[3:], uniform, None)
    trial("SDT: flow_gp, no symmetry", wr.FlowGP(), runs[:3], runs[3:], uniform, plain)
    middle = [run for run in test if run.direction == 22.5]
    within = trial("22.5 degrees, in training", wr.FlowGP(), training, middle, uniform, None)
    trial("22.5 degrees, left out", wr.FlowGP(), [r for r in training if r.direction != 22.5], middle, uniform, within)
    if between:
        plain = trial("between: Kriging", wr.Kriging(), training, wr.read_runs(between), uniform, None)
        trial("between: flow_gp", wr.FlowGP(), training, wr.read_runs(between), uniform, plain)


if __name__ == "__main__":
    parser = common.parser(__doc__)
    parser.add_argument("--between", type=Path)
    args = parser.parse_args()
    with one_blas_thread():
        for name, training, test in common.data_sets(args):
            ablation(name, training, test)
            if name == "roof":
                other_directions(training, test, args.between)
