"""A Parquet file, or a folder of them, in pieces that can be read alone."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from adatap.formats.tables.cells import number
from adatap.formats.tables.frames import TEXT_OPTIONS, stored
from adatap.formats.tables.request import Block, Cells, Request
from adatap.formats.tables.rows import Row
from adatap.formats.tables.table import drop_remedy
from adatap.numerics.text import listing

SUFFIXES = (".parquet", ".pq", ".parq")
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")  # stored by pandas and Dask
_PIECE = 1 << 22  # cells, unless one row group has more


class Piece(NamedTuple):
    """Row groups of one file. `keys` has the columns that its folders state, as in year=2024.

    `names` are the whole table's columns, and `rows` number its rows from 1.
    """

    file: Path
    groups: list[int]
    keys: dict[str, str]
    names: list[str]
    rows: range


def is_parquet(path: Path) -> bool:
    """Whether it is a folder, has Parquet's suffix, or has no suffix and starts as Parquet does."""
    bare = not path.suffix and path.is_file() and _starts_as_parquet(path)
    return bare or path.is_dir() or path.suffix.lower() in SUFFIXES


def pieces_of(path: Path) -> list[Piece]:
    """The pieces that have rows. Only the files' footers are read."""
    pieces: list[Piece] = []
    names: list[str] = []
    files = _files(path) if path.is_dir() else [path]
    if not files:
        raise ValueError(
            f"{path} is a folder with no Parquet files, and only those are read from a folder. "
            "For CSV or another format, give one file, or join the files into one"
        )
    for file in files:
        pairs = [part.partition("=") for part in file.relative_to(path).parts[:-1]]
        keys = {unquote(key): unquote(value) for key, sign, value in pairs if sign}
        with _opened(file) as opened:
            own, footer = opened.schema_arrow.names, opened.metadata
        if not footer.num_rows:
            continue
        keys = {key: value for key, value in keys.items() if key not in own}
        own = [name for name in (*own, *keys) if not _UNNAMED_INDEX.fullmatch(name)]
        if odd := set(own) ^ set(names := names or own):
            raise ValueError(f"only one of {pieces[0].file} and {file} has {listing(sorted(odd))}")
        groups, start = [], (end := pieces[-1].rows.stop if pieces else 1)
        for group in range(footer.num_row_groups):
            groups.append(group)
            end += footer.row_group(group).num_rows
            last = group + 1 == footer.num_row_groups
            if end > start and (last or (end - start) * len(names) >= _PIECE):
                pieces.append(Piece(file.resolve(), groups, keys, names, range(start, end)))
                groups, start = [], end
    if not pieces:
        raise ValueError(f"{path} has no rows")
    return pieces


def _files(folder: Path) -> list[Path]:
    """In order, with part.2 before part.10. A name that starts with . or _ is no data."""
    files = []
    for path in sorted(folder.iterdir(), key=_natural):
        if path.name.startswith((".", "_")) and "=" not in path.name:
            continue
        if path.is_dir():
            files += _files(path)
        elif path.suffix.lower() in SUFFIXES or _is_part(path):
            files.append(path)
    return files


def _is_part(path: Path) -> bool:
    """Whether it starts as Parquet does, or is named as Hive names its parts: 000000_0."""
    return _starts_as_parquet(path) or bool(re.fullmatch(r"\d+_\d+", path.name))


def _starts_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _natural(path: Path) -> list[Any]:
    return [int(x) if i % 2 else x for i, x in enumerate(re.split("([0-9]+)", path.name))]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet  # type: ignore[import-untyped]
    except ImportError:
        raise ValueError(
            f"reading {path} needs the extra 'parquet': pip install 'adatap[parquet]'"
        ) from None
    path.stat()  # a missing file has the usual message
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a readable Parquet file ({error})") from None


def parquet_cells(pieces: list[Piece], request: Request) -> Cells:
    request.refuse("Parquet", *TEXT_OPTIONS)
    names = pieces[0].names
    columns = request.columns(Row(0, [name.strip() for name in names]))
    blocks = []
    for piece in pieces:
        arrays = {}
        with _opened(piece.file) as file:
            wanted = [names[index] for index in columns.used if names[index] not in piece.keys]
            table = file.read_row_groups(piece.groups, wanted)
            for index, name in columns.used.items():
                if (key := piece.keys.get(names[index])) is None:
                    arrays[index] = _column(table[names[index]], name)
                else:
                    arrays[index] = _key(key, name in columns.text).repeat(len(piece.rows))
        blocks.append(Block(np.arange(piece.rows.start, piece.rows.stop), arrays))
    with _opened(pieces[0].file) as file:
        schema = file.schema_arrow
    return Cells(columns, blocks, notes=_index_notes(schema), categorical=_categorical(schema))


def _index_notes(schema: Any) -> tuple[str, ...]:
    """Row numbers and names go without a word, but dates are likely to be data."""
    from pyarrow import types

    if any(_UNNAMED_INDEX.fullmatch(x.name) and types.is_temporal(x.type) for x in schema):
        return ("the stored index of dates has no name, and is left out. Name it to use it",)
    return ()


def _categorical(schema: Any) -> set[str]:
    """Arrow restores categories of text only; those of numbers show in pandas' own record."""
    from pyarrow import types

    recorded = (schema.pandas_metadata or {}).get("columns", [])
    names = [x["name"] for x in recorded if x.get("pandas_type") == "categorical"]
    names += [x.name for x in schema if types.is_dictionary(x.type)]
    return {str(name).strip() for name in names}


def _column(column: Any, name: str) -> np.ndarray:
    from pyarrow import types

    if types.is_decimal(column.type):
        column = column.cast("string").cast("float64")  # the direct cast does not round correctly
    if types.is_binary(column.type) or types.is_large_binary(column.type):
        try:
            column = column.cast("string")  # Impala and older Hive store text as plain bytes
        except ValueError:
            raise ValueError(
                f"column {name!r} holds bytes, not text. {drop_remedy(name)}"
            ) from None
    if types.is_floating(column.type) or types.is_integer(column.type):
        return column.to_numpy().astype(float, copy=False)
    return stored(column.to_pandas(date_as_object=False).rename(name))


def _key(value: str, text: bool) -> np.ndarray:
    """A program wrote the folder's name, so a number there has a decimal point."""
    value = "" if value == "__HIVE_DEFAULT_PARTITION__" else value.strip()
    found = None if text or "," in value else number(value, ".")
    return np.array([value], dtype=object) if found is None else np.array([found])
