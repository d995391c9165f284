"""The one reader of text tables: finds the header and separator, and parses with polars.

What the columns mean is the caller's business.
"""

import csv
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from wr_jax.errors import InputError

SEPARATORS = "\t;|, "  # in order of trust: a comma may be a decimal mark, and a space may be padding
MISSING = ["", "nan", "NaN", "NAN", "NA", "na", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
LABEL = re.compile(
    r"(.*?)\s*(?:[\[(](?![\d,]+\))\s*([^\[(]*?)\s*[\])]|\s((?:[cmuµ]?m|pix\w*|px)(?:/\w+)?))?",
    re.IGNORECASE | re.DOTALL,
)
HEAD_LINES, MAX_LINE_BYTES, BLOCK_BYTES, MAX_FILE_BYTES = 200, 2**20, 2**25, 2**34
LINE = "line number"
FORMULA = r"[-=+@\t\r]"


class Header(NamedTuple):
    """How to read the rows of one table."""

    source: str  # for messages
    names: tuple[str, ...]  # lower case, without units
    units: tuple[str, ...]
    separator: str
    skip: int  # lines before the first row

    def find(self, choices: Iterable[str]) -> str | None:
        """The first of `choices` that names a column."""
        name = next((choice for choice in choices if choice in self.names), None)
        if name and self.names.count(name) > 1:
            raise InputError(f"{self.source}: there are two columns named {name!r}")
        return name

    def unit(self, name: str) -> str:
        return self.units[self.names.index(name)]


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def head(path: Path) -> list[str]:
    """The first lines of a text file."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a file (a piped log goes to `--readings -`)")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: a table may be at most {MAX_FILE_BYTES >> 30} GB; split it into runs")
    with path.open("rb") as file:
        lines = [
            decode(line) for line in itertools.islice(iter(lambda: file.readline(MAX_LINE_BYTES), b""), HEAD_LINES)
        ]
    if any("\0" in line or "\r" in line.strip() for line in lines[:1]):
        raise InputError(f"{path}: not UTF-8 text with LF or CRLF line ends; save it as CSV UTF-8")
    return lines


def split(line: str, separator: str) -> list[str]:
    """The cells of one line, without trailing empty ones."""
    line = (
        re.sub(r"\s*[\[(][^\[\]()]*[\])]", lambda m: m[0].replace(" ", ""), line.strip()) if separator == " " else line
    )
    line = re.sub(r"[\r\n\0]", "", line)[: csv.field_size_limit()]
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def label(cell: str) -> tuple[str, str]:
    """'Velocity U [m/s]' as ('velocity u', 'm/s')."""
    match = LABEL.fullmatch(cell.strip("#% \"'\xa0"))
    assert match  # the pattern takes any text
    return " ".join(match[1].casefold().split()), match[2] or match[3] or ""


def find_header(source: str, lines: Sequence[str], wanted: Callable[[Sequence[str]], bool]) -> Header | None:
    """The first line whose column names are `wanted`. Lines of words below it give units, or are skipped."""
    for separator, (index, line) in itertools.product(SEPARATORS, enumerate(lines)):
        cells = split(line.lstrip("#%"), separator)
        names, units = zip(*map(label, cells), strict=True) if cells else ((), ())
        if wanted(names):
            rows = (split(row, separator) for row in lines[index + 1 :])
            words = list(itertools.takewhile(lambda row: not any(re.match(r"[-+.,]?\d", c) for c in row), rows))
            stated = next(filter(None, words), []) + [""] * len(names)
            units = tuple(own or below.strip("[]()") for own, below in zip(units, stated, strict=False))
            return Header(source, names, units, separator, index + 1 + len(words))
    return None


def find_numbers(source: str, lines: Sequence[str], least: int) -> Header | None:
    """The first line of at least `least` numbers, for tables whose names are elsewhere or nowhere."""
    for (index, line), separator in itertools.product(enumerate(lines), SEPARATORS):
        cells = split(line, separator)
        if len(cells) >= least and all(map(NUMBER.fullmatch, cells)):
            return Header(source, tuple(map(str, range(len(cells)))), ("",) * len(cells), separator, index)
    return None


def _regular(header: Header, data: bytes, numbers: Collection[str], texts: Collection[str]) -> pl.DataFrame | None:
    """The table if it is perfectly regular, which polars reads several times faster than any other."""
    separator = header.separator.encode()
    width = data[: data.find(b"\n")].count(separator) + 1
    if width != len(header.names):
        return None
    schema = {
        name if name in {*numbers, *texts} else f"{LINE} {i}": pl.Float64 if name in numbers else pl.String
        for i, name in enumerate(header.names)
    }
    try:
        table = pl.read_csv(data, has_header=False, separator=header.separator, schema=schema, encoding="utf8-lossy")
    except pl.exceptions.PolarsError:
        return None
    if table.null_count().sum_horizontal().item():  # a short row looks like empty cells
        return None
    return table.select(*numbers, *(pl.col(name).str.strip_chars() for name in texts)).with_row_index(LINE)


def _irregular(
    header: Header, data: bytes, numbers: Collection[str], texts: Collection[str], first: int
) -> pl.DataFrame:
    """Any table: padded cells, decimal commas, empty rows. Names the line of what it cannot read."""
    mark = re.escape(header.separator)
    cell = r'"[^"]*"|\S+' if header.separator == " " else rf'(?: *"(?:[^"]|"")*" *|[^{mark}]*){mark}'
    cells = (pl.col("text") + header.separator).str.extract_all(cell)
    table = pl.DataFrame({"text": decode(data).split("\n")}).with_row_index(LINE)
    table = table.filter(~pl.col("text").str.contains(rf'^[\s"{mark}]*$|^\s*# ')).select(LINE, cells=cells)
    trim, width = f" \t\r\xa0{header.separator}", len(header.names)

    def content(name: str) -> pl.Expr:
        text = pl.col("cells").list.get(header.names.index(name)).str.strip_chars(trim)
        return text.str.replace(r'^"\s*(.*?)\s*"$', "$1").str.replace_all('""', '"', literal=True).alias(name)

    def refuse(rows: pl.DataFrame, cause: Callable[[dict], str]) -> None:
        if len(rows):
            row = rows.row(0, named=True)
            raise InputError(f"{header.source}, line {first + row[LINE]}: {cause(row)}")

    count = pl.col("cells").list.len()
    extra = pl.col("cells").list.slice(width).list.join("").str.strip_chars(trim + '"') != ""
    refuse(
        table.filter((count < width) | extra),
        lambda row: f"{len(row['cells'])} values where there should be {width}; the file is ragged or cut short",
    )
    table = table.select(LINE, *map(content, (*numbers, *texts)))
    points = any(table[name].str.contains(".", literal=True).any() for name in numbers)
    for name in numbers:
        text = pl.col(name)
        if points:
            refuse(
                table.filter(text.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$")),
                lambda row, name=name: f"{row[name]!r} could be thousands or a decimal; use one decimal mark",  # type: ignore[misc]
            )
        value = text.str.replace_many([",", "\N{MINUS SIGN}"], [".", "-"]).cast(pl.Float64, strict=False)
        refuse(
            table.filter(value.is_null() & ~text.is_in(MISSING)),
            lambda row, name=name: f"{row[name][:40]!r} in column {name!r} is not a number",  # type: ignore[misc]
        )
        table = table.with_columns(value.fill_null(float("nan")))
    return table


def parse(
    header: Header, data: bytes, first: int, numbers: Collection[str], texts: Collection[str] = ()
) -> pl.DataFrame:
    """Whole lines from line number `first` on, as float and text columns, with each row's `LINE`."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    table = _regular(header, data, numbers, texts)
    if table is None:
        table = _irregular(header, data, numbers, texts, first)
    return table.with_columns(pl.col(LINE) + first)


def blocks(path: Path, header: Header, numbers: Collection[str], texts: Collection[str] = ()) -> Iterator[pl.DataFrame]:
    with path.open("rb") as file:
        for _ in range(header.skip):
            file.readline(MAX_LINE_BYTES)
        first = header.skip + 1
        while data := file.read(BLOCK_BYTES) + file.readline(MAX_LINE_BYTES):
            yield parse(header, data, first, numbers, texts)
            first += data.count(b"\n") if file.peek(1) else 0


def read(path: Path, header: Header, numbers: Collection[str], texts: Collection[str] = ()) -> pl.DataFrame:
    parts = [part for part in blocks(path, header, numbers, texts) if len(part)]
    if not parts:
        raise InputError(f"{path}: there are no rows below the header")
    return pl.concat(parts)


def write(path: Path, rows: pl.DataFrame) -> None:
    """As CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    rows.with_columns(pl.col(pl.String).str.replace(f"^{FORMULA}", "'$0")).write_csv(path)


def unescape(cell: str) -> str:
    return re.sub(f"^'(?={FORMULA})", "", cell)
