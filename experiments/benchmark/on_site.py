"""Steady models, smoothing and forecasts, through the functions that `wr-jax` calls. They have no peer."""

import dataclasses
import itertools

import numpy as np
from records import all_runs
from timing import Timer, compare

import wr_jax as wr
from wr_jax.site.bulk import wind_chunks


def on_site(side, keras):
    runs = all_runs(side, 1000)
    runs = list({run.direction: run for run in runs}.values())
    cases = [
        dataclasses.replace(run[:1], field=run.load().mean(0)[None], turbulence={"k": 1.5 * run.load().var(0).mean(-1)})
        for run in runs
    ]
    compare("`fit`, steady cases", Timer(lambda: wr.fit(cases).prior), rounds=1)
    steady, learnt, layout = wr.fit(cases), wr.fit(runs), wr.uniform((side, side), 8)
    points, values = steady.grid.coordinates(layout.position), np.asarray(wr.read(runs[1].load(), layout))
    log, times = np.resize(values, (5000, 8, 2)), np.arange(5000) * 0.008
    for title, model, settings in (
        ("Learnt", learnt, {}),
        ("Steady", steady, {}),
        ("Smoothed", learnt, {"smooth": True}),
        ("Forecast", learnt, {"ahead": 0.08}),
    ):
        roof = wr.predictor(model, points, wr.Site(**settings))
        compare(f"{title}, a row of 5,000", Timer(lambda r=roof: sum(1 for _ in wind_chunks(r, log, times)), 5000))
        if not roof.smooths:
            live, rows = [wr.start(roof)], itertools.cycle(values)

            def steps(roof=roof, live=live, rows=rows):
                for row in itertools.islice(rows, 500):
                    live[0], wind = wr.step(roof, live[0], row, 0.008)
                return wind

            compare(f"{title}, a live step", Timer(steps, 500))
