"""The one place where a user's CSV, TSV, xlsx or Parquet file becomes typed columns."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from adatap.formats.tables.cells import decimal_mark, typed_column
from adatap.formats.tables.layout import Layout, find_layout
from adatap.formats.tables.parquet import parquet_reading
from adatap.formats.tables.rows import Reading, sheet_readings, text_readings
from adatap.formats.tables.table import Table, find_name


def read_table(
    path: str | PathLike[str],
    required: Sequence[str],
    *,
    drop: Sequence[str] = (),
    only_required: bool = False,
    text: Sequence[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
) -> Table:
    """Read the table whose header holds the `required` names, in any letter case.

    The separator, the header row and the decimal mark are found where the file allows only one
    answer; otherwise a ValueError names the cell and the option that settles it. Columns in
    `drop`, or with `only_required` all but the required, are not typed and may hold anything.
    Columns in `text` are known to hold categories, and stay text whatever their cells look like.
    `skip_rows` is the number of lines above the header. `encoding` is UTF-8 by default.
    """
    if isinstance(required, str) or not required or not all(name.strip() for name in required):
        raise ValueError(f"required must be a list of column names, not {required!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}")
    if skip_rows is not None and skip_rows < 0:
        raise ValueError(f"--skip-rows must be 0 or more, not {skip_rows}")
    if Path(path).suffix.lower() in (".parquet", ".pq"):
        if (separator, skip_rows, encoding) != (None, None, None):
            raise ValueError("a Parquet file takes no --separator, --skip-rows or --encoding")
        layout = Layout(parquet_reading(Path(path)), 0)
    else:
        readings = _readings(Path(path), separator, skip_rows or 0, encoding)
        layout = find_layout(readings, required, search=skip_rows is None)
    cells, dropped = _select(layout, required, drop, only_required)
    lines = [row.line for row in layout.body]
    words = {find_name(name, cells) for name in text}
    typed = {name: column for name, column in cells.items() if name not in words}
    mark = decimal or decimal_mark(typed, lines, layout.reading.separator)
    columns = {
        name: typed_column(name, column, lines, mark) if name in typed else np.array(column, object)
        for name, column in cells.items()
    }
    empty = sum(layout.header.line < line < lines[-1] for line in layout.reading.empty)
    return Table(columns, np.array(lines), dropped, empty)


def _readings(
    path: Path, separator: str | None, skip_rows: int, encoding: str | None
) -> Iterable[Reading]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return sheet_readings(path, skip_rows=skip_rows)
    if suffix in (".xls", ".ods", ".gz", ".zip"):
        raise ValueError(f"{suffix} files are not read. Save {path} as CSV, TSV, xlsx or Parquet")
    return text_readings(path, separator=separator, skip_rows=skip_rows, encoding=encoding)


def _select(
    layout: Layout, required: Sequence[str], drop: Sequence[str], only_required: bool
) -> tuple[dict[str, Sequence[str]], tuple[str, ...]]:
    """The cells of the columns in use, and the names of the others."""
    line, header = layout.header.line, layout.header.cells[: layout.width]
    names = [str(cell) or f"column {index}" for index, cell in enumerate(header, start=1)]
    needed = {find_name(name, names) for name in required}
    unused = {find_name(name, names) for name in drop}
    if needed & unused:
        raise ValueError(f"column {min(needed & unused)!r} is needed, so --drop cannot take it")
    if only_required:
        unused = set(names) - needed
    columns: dict[str, Sequence[str]] = {}
    body = zip(*(row.cells for row in layout.body), strict=False)
    for index, (name, cells) in enumerate(zip(names, body, strict=False)):
        if name in unused or not (header[index] or any(cells)):
            continue
        if not header[index]:
            raise ValueError(
                f"line {line}, {name}: the column has no name. Name it, or use --drop {name!r}"
            )
        if name in columns:
            raise ValueError(
                f"line {line}: columns {names.index(name) + 1} and {index + 1} are both named "
                f"{name!r}. Rename one"
            )
        columns[name] = cells
    return columns, tuple(name for name in dict.fromkeys(names) if name in unused)
