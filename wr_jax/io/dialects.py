"""What each program's text export means: its columns, units, size, time and marks for bad vectors.

Every one of them gives v along its own +y, so sorting the axes never changes a sign.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from wr_jax.errors import InputError
from wr_jax.io import binary, names, turbulence, units
from wr_jax.io import header as headers
from wr_jax.io.header import Column, Header

Rule = Callable[[Float[np.ndarray, "row"]], Bool[np.ndarray, "row"]]


def _among(*good: float) -> Rule:
    return lambda flag: np.isin(flag, good)


def _not_zero(flag: Float[np.ndarray, "row"]) -> Bool[np.ndarray, "row"]:
    return flag != 0


def _most_are_zero(status: Float[np.ndarray, "row"]) -> Bool[np.ndarray, "row"]:
    if np.mean(status == 0) < 0.5:
        raise InputError(f"most vectors have a 'status' other than 0, Dantec's code for valid; {_choices('status')}")
    return status == 0


def _zero_or_one(flag: Float[np.ndarray, "row"]) -> Bool[np.ndarray, "row"]:
    if ((flag > 1) | (flag < 0)).any():
        raise InputError(
            f"its 'flag' has values other than 0 and 1, and no line says what they mean; {_choices('flag')}"
        )
    return flag == 1


def _choices(column: str) -> str:
    return (
        f"give --column {column}=valid (0 is bad), {column}=mask (0 is good), "
        f"{column}=vector_type (PIVlab), {column}=pivview or {column}=unused"
    )


VALID: dict[str, Rule] = {  # by the column's name
    "chc": lambda code: code > 0,  # TSI Insight
    **dict.fromkeys(("valid", "validity", "isvalid", "is_valid", "vtkvalidpointmask"), _not_zero),  # DaVis, ParaView
    **dict.fromkeys(("flags", "mask", "masked", "invalid"), _among(0)),  # OpenPIV: 1 is invalid, 2 interpolated
    **dict.fromkeys(("isnan", "isnan?", "is_nan"), _among(0)),  # PIVlab's Tecplot export
    **dict.fromkeys(("vector type", "vector_type", "typevector"), _among(1, 3)),  # PIVlab: 3 is a second peak
    "pivview": _among(3, 4),  # 2 is an outlier, 4 another peak, 5 interpolated
    **dict.fromkeys(("status", "vector status"), _most_are_zero),
}


class Dialect(NamedTuple):
    header: Header
    points: int | None = None  # how many vectors the file says that it has
    zero_is_masked: bool = False
    time: float | None = None
    valid: Mapping[str, Rule] = VALID
    unnamed: bool = False  # nothing names its columns


def _named(numbers: Header, labels: Sequence[str]) -> Header:
    return numbers._replace(columns=tuple(map(headers.label, labels)))


def _davis(numbers: Header, text: str) -> Dialect | None:
    """DaVis 7 and 8: '#DaVis 8.1.6 2D-vector 32 64 64 "position" "mm" "position" "mm" "velocity" "m/s"'."""
    match = re.search(r"#DaVis.*?vector\D+\d+((?:[\s,;]+\d+){2,})(.*)", text, re.IGNORECASE)
    if not match:
        return None
    rows, columns = map(int, re.findall(r"\d+", match[1])[:2])
    quoted = re.findall(r'"([^"]*)"', match[2])
    if len(quoted) < 2 or not 4 <= len(numbers.columns) <= 6:
        raise InputError("its DaVis header does not give the units of 4 to 6 columns")
    order = {4: "xyuv", 5: "xyuvw", 6: "xyzuvw"}[len(numbers.columns)]
    return Dialect(_named(numbers, [f"{c} [{quoted[1 if c in 'xyz' else -1]}]" for c in order]), rows * columns, True)


def _tecplot(numbers: Header, text: str) -> Dialect | None:
    """Tecplot point format, which TSI Insight, PIVview and PIVlab write too."""
    match = re.search(r"\bVARIABLES\s*=(.*?)(?:\bZONE\b|\w*AUXDATA\b|\Z)", text, re.IGNORECASE | re.DOTALL)
    if not match:
        return None
    zone = re.sub(r'"[^"]*"', "", text[match.end(1) :])
    if re.search(r"=\s*BLOCK", zone, re.IGNORECASE):
        raise InputError("this is Tecplot's BLOCK format; export it as POINT")
    sizes = [int(size) for size in re.findall(r"\b[IJK]\s*=\s*(\d{1,9})", zone, re.IGNORECASE)]
    time = re.search(r"SOLUTIONTIME\s*=\s*([-+]?\d*\.?\d+(?:e[-+]?\d+)?)", zone, re.IGNORECASE)
    return Dialect(
        _named(numbers, re.findall(r'"[^"]*"|[^\s,;"]+', match[1])),
        int(np.prod(sizes)) if sizes else None,
        time=float(time[1]) if time else None,
        valid=VALID | {"flag": _zero_or_one},
    )


def _bare(numbers: Header, text: str) -> Dialect:
    """No names: older OpenPIV, or PIVlab with its header off."""
    width, pivlab = len(numbers.columns), "pivlab" in text.lower()
    length, speed = (" [px]", " [px/frame]") if re.search(r"\(px -> m\): 1\b(?![.,]\d)", text) else ("", "")
    extra = ["vector type"] if pivlab and width == 5 else [str(number) for number in range(5, width + 1)]
    return Dialect(_named(numbers, [f"x{length}", f"y{length}", f"u{speed}", f"v{speed}", *extra]), unnamed=True)


def unnamed_rule(number: int, values: Float[np.ndarray, "row"], written: str) -> Rule | None:
    """A nameless fifth or sixth column is OpenPIV's mask, written as 0.0000, or else its signal-to-noise ratio."""
    if np.isin(values, (0, 1)).all() and (re.search("[.,]", written) or not values.any()):
        return VALID["mask"]
    if number == 6 or np.isin(values, np.arange(-9, 10)).all():
        raise InputError(f"programs disagree on what a nameless column {number} means; {_choices(str(number))}")
    return None


def _dantec(dialect: Dialect, text: str) -> Dialect:
    """DynamicStudio: a bare x and y count vectors, and any status but 0 is rejected, outside or substituted."""
    size = re.search(r"GridSize:\D*(\d+)\D+(\d+)", text, re.IGNORECASE)
    time = re.search(r"TimeStamp:\s*(?:#\d+,\s*)?(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)", text, re.IGNORECASE)
    columns = [c._replace(unit="cells") if c.title in ("x", "y") else c for c in dialect.header.columns]
    return dialect._replace(
        header=dialect.header._replace(columns=tuple(columns)) if ">>*" in text else dialect.header,
        points=int(size[1]) * int(size[2]) if size else dialect.points,
        time=float(time[1].replace(",", ".")) if time else dialect.time,
        valid={**dialect.valid, "status": _among(0)},
    )


def _pivview(dialect: Dialect, text: str) -> Dialect:
    """Comments describe each variable: "# var 1: 'x' - position in [mm]", and the flag's "3=ValidData"."""
    notes = {name.lower(): note for name, note in re.findall(r"#\s*var\s*\d+\s*:\s*'(.*?)'(.*)", text, re.IGNORECASE)}

    def described(column: Column) -> Column:
        unit = re.search(r"\[(.*?)\]", notes.get(column.name, ""))
        return column._replace(below=unit[1]) if unit else column

    good = re.findall(r"(\d+)\s*=\s*(?:valid|other ?peak)", notes.get("flag", ""), re.IGNORECASE)
    return dialect._replace(
        header=dialect.header._replace(columns=tuple(map(described, dialect.header.columns))),
        valid={**dialect.valid, "flag": _among(*map(int, good)) if good else VALID["pivview"]},
    )


LAYOUTS = (_davis, _tecplot)  # whose names are not on a line of the table
PROGRAMS = {r">>\*(?:HEADER|DATA)\*<<|DynamicStudio|DSExport": _dantec, r"PIVview|#\s*var\s*\d+\s*:\s*'": _pivview}


def _velocities(header: Header) -> tuple[str, ...] | None:
    return names.components({name for own in header.names for name in (own, units.in_name(own, "speed")[0])})


def _has_columns(header: Header) -> bool:
    return all(header.matches(names.AXES[axis], "length") for axis in "xy") and bool(_velocities(header))


def roles(header: Header) -> dict[str, list[int]]:
    """The columns of x, y, z, u, v, w and the turbulence that there are. Of namesakes, those in physical units."""
    choices: dict[str, tuple[Sequence[str], units.Kind | None]] = {x: (names.AXES[x], "length") for x in "xyz"}
    choices |= {role: ([name], "speed") for role, name in zip("uvw", _velocities(header) or (), strict=True)}
    choices |= {role: ([name], None) for role, name in turbulence.named(header.names).items()}
    found = {}
    for role, (spellings, kind) in choices.items():
        indices = header.matches(spellings, kind)
        stated = [header.columns[index].stated(kind or "speed") for index in indices]
        ranks = [0 if not units.kind(unit) else 1 if re.match("p(?:i?x)", unit.lower()) else 2 for unit in stated]
        if best := [index for index, rank in zip(indices, ranks, strict=True) if rank == max(ranks)]:
            found[role] = best
    return found


def recognise(path: Path, lines: Sequence[str], renames: Sequence[tuple[str, str]] = ()) -> Dialect:
    """How to read a table of vectors, from its first lines."""
    numbers = headers.find_numbers(str(path), lines, 4)
    text = "".join(numbers.above) if numbers else ""
    dialect = next(filter(None, (layout(numbers, text) for layout in LAYOUTS)), None) if numbers else None
    if dialect is None and (header := headers.find_header(str(path), lines, _has_columns, renames)):
        dialect, text = Dialect(header), "".join(header.above)
    elif dialect:
        dialect = dialect._replace(header=dialect.header.renamed(renames))
    elif numbers:
        dialect = _bare(numbers, text)
        by_number = {old for old, _ in renames} >= {"1", "2"}
        if text.strip() and "pivlab" not in text.lower() and not by_number:
            last = [line.strip() for line in numbers.above if line.strip()][-1]
            raise InputError(
                f"no line names the columns x, y, u and v (above the numbers is {last[:80]!r}); "
                "name them, as in --column 1=x"
            )
        dialect = dialect._replace(header=dialect.header.renamed(renames))
    if dialect is None:
        raise binary.unreadable(path, "found no table with the columns x, y, u and v")
    if not _has_columns(dialect.header):
        raise InputError(f"found no x, y, u and v among {dialect.header.listing}; name them, as in --column 1=x")
    dialect.header.check_renamed(renames)
    for signature, program in PROGRAMS.items():
        dialect = program(dialect, text) if re.search(signature, text, re.IGNORECASE) else dialect
    found = dialect.header.names
    if "flag" in found and "flag" not in dialect.valid:
        raise InputError(f"programs disagree on what 'flag' means; {_choices('flag')}")
    davis_10 = {"velocity u", "displacement u"} & {*found} and "isvalid" not in found
    cfx = any(" s^-1" in column.unit for column in dialect.header.columns)  # the same names, and its zeros are walls
    return dialect._replace(zero_is_masked=dialect.zero_is_masked or bool(davis_10 and not cfx))
