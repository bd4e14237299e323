"""Users' files: tables, and their encoding as design matrices and class labels."""

from adatap.formats.encoding import ColumnEncoding
from adatap.formats.labels import two_classes
from adatap.formats.reader import read_table
from adatap.formats.table import Table

__all__ = ["ColumnEncoding", "Table", "read_table", "two_classes"]
