"""What each PIV program's text export means: its columns, units, size and marks for bad vectors.

Every one of them gives v along its own +y, so sorting the axes never changes a sign.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from wr_jax.errors import InputError
from wr_jax.io import names, table
from wr_jax.io.table import Header

VALID: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "chc": lambda code: code > 0,  # TSI Insight
    "isvalid": lambda flag: flag != 0,  # DaVis
    "valid": lambda flag: flag != 0,
    "flags": lambda flag: flag == 0,  # OpenPIV: 1 is invalid, 2 interpolated
    "mask": lambda flag: flag == 0,  # OpenPIV
    "vector type": lambda kind: (kind == 1) | (kind == 3),  # PIVlab: 0 is masked, 2 rejected, 3 a second peak
}


class Dialect(NamedTuple):
    header: Header
    points: int | None = None  # how many vectors the file says that it has
    zero_is_masked: bool = False
    time: float | None = None


def _named(numbers: Header, labels: Sequence[tuple[str, str]]) -> Header:
    columns, units = zip(*labels, strict=True)
    return numbers._replace(names=columns, units=units)


def _davis(numbers: Header, text: str) -> Dialect | None:
    """DaVis 7 and 8: '#DaVis 8.1.6 2D-vector 32 64 64 "position" "mm" "position" "mm" "velocity" "m/s"'."""
    match = re.search(r"#DaVis.*?vector\D+\d+((?:[\s,;]+\d+){2,})(.*)", text, re.IGNORECASE)
    if not match:
        return None
    rows, columns = map(int, re.findall(r"\d+", match[1])[:2])
    quoted = re.findall(r'"([^"]*)"', match[2])
    if len(quoted) < 2 or len(numbers.names) > 6:
        raise InputError(f"{numbers.source}: its DaVis header does not give the units of 4 to 6 columns")
    order = {4: "xyuv", 5: "xyuvw", 6: "xyzuvw"}[len(numbers.names)]
    return Dialect(
        _named(numbers, [(name, quoted[1 if name in "xyz" else -1]) for name in order]), rows * columns, True
    )


def _tecplot(numbers: Header, text: str) -> Dialect | None:
    """Tecplot point format, which TSI Insight writes too."""
    match = re.search(r"\bVARIABLES\s*=(.*?)(?:\bZONE\b|\w*AUXDATA\b|\Z)", text, re.IGNORECASE | re.DOTALL)
    if not match:
        return None
    zone = re.sub(r'"[^"]*"', "", text[match.end(1) :])
    if re.search(r"=\s*BLOCK", zone, re.IGNORECASE):
        raise InputError(f"{numbers.source}: this is Tecplot's BLOCK format; export it as POINT")
    labels = [table.label(name) for name in re.findall(r'"[^"]*"|[^\s,;"]+', match[1])]
    header = _named(numbers, [("isvalid" if name == "flag" else name, unit) for name, unit in labels])
    sizes = re.findall(r"\b[IJ]\s*=\s*(\d+)", zone, re.IGNORECASE)
    time = re.search(r"SOLUTIONTIME\s*=\s*([-+]?[\d.]+(?:e[-+]?\d+)?)", zone, re.IGNORECASE)
    return Dialect(header, int(sizes[0]) * int(sizes[1]) if len(sizes) == 2 else None, time=time and float(time[1]))  # type: ignore[arg-type]


def _bare(numbers: Header, text: str) -> Dialect:
    """No names: older OpenPIV (tabs; the last column marks invalid vectors), or PIVlab with its header off."""
    width, pivlab = len(numbers.names), "pivlab" in text.lower()
    if text.strip() and not pivlab:
        raise InputError(f"{numbers.source}: no line names the columns x, y, u and v (it starts {text.strip()[:60]!r})")
    if width > 4 and not (pivlab and width == 5) and not (numbers.separator == "\t" and width <= 6):
        raise InputError(f"{numbers.source}: {width} columns with no names; add a header line such as x,y,u,v,valid")
    extra = [] if width == 4 else ["vector type"] if pivlab else ["sig2noise", "mask"][6 - width :]
    length, speed = ("px", "px/frame") if re.search(r"\(px -> m\): 1\b(?![.,]\d)", text) else ("", "")
    return Dialect(
        _named(numbers, [("x", length), ("y", length), ("u", speed), ("v", speed), *((n, "") for n in extra)])
    )


def _has_columns(found: Sequence[str]) -> bool:
    return bool({*names.X} & {*found} and {*names.Y} & {*found} and names.components(tuple(found)))


def recognise(source: str, lines: Sequence[str]) -> Dialect:
    """How to read a table of vectors, from its first lines."""
    numbers = table.find_numbers(source, lines, 4)
    text = "".join(lines[: numbers.skip]) if numbers else ""
    dialect = (_davis(numbers, text) or _tecplot(numbers, text)) if numbers else None
    if dialect is None and (header := table.find_header(source, lines, _has_columns)):
        dialect = Dialect(header)
    if dialect is None and numbers:
        dialect = _bare(numbers, text)
    if dialect is None or not _has_columns(dialect.header.names):
        raise InputError(f"{source}: found no table with the columns x, y, u and v")
    found = dialect.header.names
    if "flag" in found:
        raise InputError(
            f"{source}: programs disagree on what 'flag' means; name it 'valid' (1 is good) or 'mask' (1 is bad)"
        )
    davis_10 = {"velocity u", "displacement u"} & {*found} and "isvalid" not in found
    return dialect._replace(zero_is_masked=dialect.zero_is_masked or bool(davis_10))
