"""Time wr_jax beside PyKrige, scikit-image, PySensors and Keras, in one run, on a quiet Linux machine.

    python experiments/benchmark/run.py [--keras PYTHON] [--sides 15 64] [--parts arrays networks files ...]

It needs the `experiments` extra. --keras is a Python that has TensorFlow. The data is the bundled simulation,
resampled to each side and length. The whole of it takes about an hour on 2 cores.
"""

import argparse
import warnings

import jax
from arrays import arrays
from files import files, study
from growth import growth
from networks import networks
from on_site import on_site
from peers import Keras
from timing import COLUMNS, row

if __name__ == "__main__":
    parts = {part.__name__: part for part in (arrays, networks, files, study, growth, on_site)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keras", help="a Python that has TensorFlow")
    parser.add_argument("--sides", type=int, nargs="+", default=[15, 64])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    keras = args.keras and Keras(args.keras)
    for side in args.sides:
        row(f"{side} x {side} on {jax.devices()[0].device_kind}, jax {jax.__version__}", *COLUMNS)
        for part in args.parts:
            parts[part](side, keras)
