"""wr-jax: flags in, one call of `wr_jax.commands` out."""

import argparse
import math
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, get_args

from wr_jax import commands, model
from wr_jax._internal.settings import Settings
from wr_jax.cli import program
from wr_jax.data.domain import Box, Symmetry
from wr_jax.errors import InputError, printable
from wr_jax.io.declared import TIME_FORMATS, Declared
from wr_jax.methods import METHODS
from wr_jax.placement import Constraints
from wr_jax.site import Reporting, Site
from wr_jax.version import __version__

CORNERS = "X0,Y0,X1,Y1[,Z0,Z1]"


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {printable(message)} (see {self.prog} --help)\n")


def number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(number, text.split(",")))


def box(text: str) -> Box:
    if len(corners := numbers(text)) not in (4, 6):
        raise ValueError(text)
    return corners


def area(text: str) -> tuple[str, Box]:
    name, _, corners = text.rpartition("=")
    return name or "area", box(corners)


def column(text: str) -> tuple[str, str]:
    old, _, new = text.rpartition("=")
    if not old or not new:
        raise ValueError(text)
    return old, new


def _parser() -> Parser:
    parser = Parser(prog="wr-jax", description="From PIV or CFD fields to sensor positions and the wind on a roof.")
    parser.add_argument("--version", action="version", version=__version__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    convert = verbs.add_parser("convert", help="read fields in any format, and write them as Zarr or NetCDF")
    fit = verbs.add_parser("fit", help="fit a model to fields")
    place = verbs.add_parser("place", help="choose where sensors go")
    predict = verbs.add_parser("predict", help="reconstruct the wind from a log of readings")

    for verb, out in ((convert, "RUNS.zarr or RUNS.nc"), (fit, "the model's folder")):
        verb.add_argument("data", nargs="+", help="files or folders of fields")
        verb.add_argument("--out", required=True, help=out)
        verb.add_argument("--frame-rate", type=number, metavar="HZ", help="for files that hold no times")
        verb.add_argument("--length-unit", metavar="UNIT", help="for files that state none, as in mm; default: m")
        verb.add_argument("--up", choices=("z", "y"), help="the files' vertical axis; default: z")
        verb.add_argument("--level", type=number, metavar="Z", help="keep one plane of a grid with heights")
        verb.add_argument("--components", choices=("uv", "uvw"), help="uv leaves w out")
    for verb in (convert, fit, predict):
        verb.add_argument("--speed-unit", metavar="UNIT", help="for files that state none, as in km/h; default: m/s")
        verb.add_argument(
            "--column",
            dest="columns",
            type=column,
            action="append",
            metavar="OLD=NEW",
            help="read a column, picked by name or number, under another name, as in Date_Logger=time; repeatable",
        )
        verb.add_argument(
            "--time-format",
            metavar="FORMAT",
            help=f"{', '.join(TIME_FORMATS)}, or a strptime pattern such as '%%d/%%m/%%Y %%H:%%M'",
        )
        verb.add_argument("--time-zone", metavar="ZONE", help="of the file's clock, as in Europe/Paris or +09:00")
    fit.add_argument("--method", choices=METHODS, default=model.DEFAULT_METHOD, help="default: %(default)s")
    fit.add_argument(
        "--symmetry", choices=get_args(Symmetry), help="of the building and its surroundings; default: none"
    )
    fit.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of the method; repeatable"
    )
    fit.add_argument(
        "--reference-speed", type=number, metavar="SPEED", help="of the approaching wind in the fields, in m/s"
    )
    fit.add_argument(
        "--turbulence-intensity", type=number, metavar="SHARE", help="for steady cases that give no k, as in 0.15"
    )
    fit.add_argument(
        "--angles",
        metavar="BEARING,SENSE",
        help="where the wind at 0 degrees comes from, clockwise of +y, and cw or ccw; default: fitted",
    )
    fit.add_argument("--seed", type=int, default=0)

    for verb in (place, predict):
        verb.add_argument("model", help="a folder made by `fit`")
        verb.add_argument("--length-scale", type=number, metavar="N", help="200 if the fields are from a 1:200 model")
        verb.add_argument(
            "--noise",
            type=number,
            metavar="SHARE",
            help=f"sensor error over wind speed; default: {Site().noise}",
        )
    place.add_argument(
        "--sensors", type=int, required=True, metavar="N", help="how many in all, installed ones included"
    )
    place.add_argument("--out", required=True, help="SENSORS.csv")
    place.add_argument("--map", help="a picture of the result; default: beside --out")
    place.add_argument("--keep-out", type=box, action="append", metavar=CORNERS, help="no new sensor here; repeatable")
    place.add_argument("--installed", metavar="SENSORS.csv", help="sensors that are already there")
    place.add_argument("--spacing", type=number, metavar="LENGTH", help="least distance between sensors")
    place.add_argument("--target", type=box, metavar=CORNERS, help="minimise the error in this area only")
    place.add_argument(
        "--heights", type=numbers, metavar="Z,Z,...", help="that masts may have; default: any in the data"
    )
    place.add_argument("--two-axis", action="store_true", help="the sensors will not measure w")
    place.add_argument("--tolerance", type=number, metavar="LENGTH", help="how far off a sensor may be mounted")

    predict.add_argument(
        "--sensors", required=True, metavar="SENSORS.csv", help="name, x, y and, if the model has heights, z"
    )
    predict.add_argument(
        "--readings",
        required=True,
        metavar="LOG",
        help="CSV or TOA5; - follows standard input and prints JSON",
    )
    predict.add_argument("--out", help="FIELD.nc or FIELD.zarr")
    predict.add_argument(
        "--speed-scale",
        type=number,
        metavar="N",
        help="site speed over training speed; default: from the readings",
    )
    predict.add_argument(
        "--window", type=number, metavar="SECONDS", help="over which the speed is averaged; default: it adapts"
    )
    predict.add_argument("--smooth", action="store_true", help="use later readings too; for a finished log")
    predict.add_argument("--ahead", type=number, metavar="SECONDS", help="forecast the wind this long after each row")
    predict.add_argument(
        "--bearing",
        type=number,
        default=0.0,
        metavar="DEGREES",
        help="of the grid's +y axis; default: 0, north",
    )
    predict.add_argument(
        "--area",
        type=area,
        action="append",
        default=[],
        metavar=f"NAME={CORNERS}",
        help="report gusts here; repeatable",
    )
    predict.add_argument("--report", metavar="AREAS.csv", help="where the areas' statistics go; default: beside --out")
    predict.add_argument(
        "--period",
        type=number,
        metavar="SECONDS",
        help=f"of each report row; default: {Reporting().period:g}",
    )
    predict.add_argument("--limit", type=number, metavar="SPEED", help="report the chance of a gust above this")
    predict.add_argument("--downdraught-limit", type=number, metavar="SPEED", help="the same for a downdraught")
    predict.add_argument("--w-std-limit", type=number, metavar="SPEED", help="the same for the standard deviation of w")
    predict.add_argument("--samples", type=int, metavar="N", help=f"behind the report; default: {Reporting().samples}")
    predict.add_argument("--picture", metavar="FRAME.png", help="draw one frame")
    predict.add_argument(
        "--frame", type=int, default=-1, metavar="N", help="which row to draw, from 0; default: the last"
    )
    predict.add_argument("--level", type=number, metavar="Z", help="the height to draw; default: the sensors'")
    predict.add_argument("--section", type=number, metavar="Y", help="where to draw a section; default: the middle")
    for verb in (convert, fit, place, predict):
        verb.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    return parser


def _settings(kind: type[Settings], args: argparse.Namespace, *but: str) -> Any:
    return kind(
        **{
            key: value
            for key, value in vars(args).items()
            if key in kind.model_fields.keys() - {*but} and value is not None
        }
    )


def _run(args: argparse.Namespace) -> None:
    declared = dict(_settings(Declared, args))
    if args.verb in ("convert", "fit"):
        declared |= {"frame_rate": args.frame_rate, "level": args.level}
    if args.verb == "convert":
        commands.convert_files(args.data, args.out, overwrite=args.overwrite, **declared)
    elif args.verb == "fit":
        method = model.method_named(
            args.method, **{key: value for key, _, value in (pair.partition("=") for pair in args.set)}
        )
        commands.fit_files(
            args.data,
            args.out,
            method,
            symmetry=args.symmetry,
            reference_speed=args.reference_speed,
            turbulence_intensity=args.turbulence_intensity,
            angles=args.angles,
            seed=args.seed,
            overwrite=args.overwrite,
            **declared,
        )
    elif args.verb == "place":
        rules, site = _settings(Constraints, args, "installed"), _settings(Site, args)
        commands.place_files(
            args.model,
            args.sensors,
            args.out,
            rules,
            site,
            installed=args.installed,
            picture=args.map,
            overwrite=args.overwrite,
        )
    elif len(dict(args.area)) < len(args.area):
        raise InputError("two areas have the same name; write each as --area NAME=" + CORNERS)
    elif args.readings != "-":
        commands.predict_files(
            args.model,
            args.sensors,
            args.readings,
            args.out,
            _settings(Site, args),
            bearing=args.bearing,
            areas=dict(args.area),
            report=args.report,
            reporting=_settings(Reporting, args),
            picture=args.picture,
            frame=args.frame,
            level=args.level,
            section=args.section,
            overwrite=args.overwrite,
            **declared,
        )
    elif args.out or args.area or args.report or args.picture:
        raise InputError("a live feed only prints JSON; leave out --out, --area, --report and --picture")
    else:
        commands.follow(args.model, args.sensors, _settings(Site, args), bearing=args.bearing, **declared)


def main(argv: Sequence[str] | None = None) -> int:
    words: list[str] = []
    for word in sys.argv[1:] if argv is None else argv:  # argparse would take -5,-5,5,5 for a flag
        joins = re.match(r"-\.?\d", word) and words and re.fullmatch(r"--[\w-]+", words[-1])
        words.append(f"{words.pop()}={word}" if joins else word)
    args = _parser().parse_args(words)
    return program.run(lambda: _run(args))
