"""The rows of a Parquet file, as cells like those of a workbook."""

import re
from decimal import Decimal
from pathlib import Path

from adatap.formats.tables.rows import Reading, Row, StoredNumber

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # how pandas stores a filtered frame's index


def parquet_reading(path: Path) -> Reading:
    """The names, then every row. Rows are numbered from 1, and one of nulls alone is kept."""
    try:
        import pyarrow.parquet  # type: ignore[import-untyped]
    except ImportError:
        raise ValueError(
            f"reading {path} needs the extra 'parquet': pip install 'adatap[parquet]'"
        ) from None
    with path.open("rb") as file:
        try:
            table = pyarrow.parquet.ParquetFile(file).read()
        except (pyarrow.ArrowException, OSError) as error:
            raise ValueError(f"{path} is not a readable Parquet file ({error})") from None
    if not table.num_rows:
        raise ValueError(f"{path} has no rows")
    names = table.column_names
    table = table.select([i for i, name in enumerate(names) if not _UNNAMED_INDEX.fullmatch(name)])
    body = zip(*(map(_cell, column.to_pylist()) for column in table.columns), strict=True)
    rows = [Row(line, list(cells)) for line, cells in enumerate(body, start=1)]
    return Reading([Row(0, [name.strip() for name in table.column_names]), *rows])


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return StoredNumber(value)
    return str(value).strip()
