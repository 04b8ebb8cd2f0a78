"""A file's examples in memory, with what is needed to point at one in a message."""

from importlib import import_module

from ..causes import BAD_DATA
from .reporting import UserError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

numpy = import_module("numpy")


class Rows:
    """Holds one file's features and labels.

    `features` is a dense array with NaN for missing values, or a CSR matrix.
    """

    def __init__(self, source: str, features: "Any", labels: "Any") -> None:
        self.source = source  # as messages name the file
        self.features = features
        self.labels = numpy.asarray(labels, "float32")
        self.weights: Any = None
        self.queries: Any = None  # for ranking
        self.lines: Any = None  # the line of each row, in a text file
        self.columns: list[str] | None = None

    @classmethod
    def of_table(cls, source: str, table: "Any", weighted: bool = False) -> "Rows":
        """Splits a table into the label, the weight if `weighted`, and the features."""
        rows = cls(source, table[:, 1 + weighted :], table[:, 0])
        rows.weights = table[:, 1] if weighted else None
        return rows

    @property
    def sparse(self) -> bool:
        return not isinstance(self.features, numpy.ndarray)

    def place(self, row: int) -> str:
        """Says where a row is in its file, for a message."""
        if self.lines is None:
            return f"{self.source}, row {row + 1}"
        return f"{self.source}, line {self.lines[row]}"

    def refuse_any(self, wrong: "Any", problem: str, fix: str, cause: str = BAD_DATA) -> None:
        """Raises UserError for the first row that is true in the boolean array `wrong`."""
        if wrong.any():
            raise UserError(f"{self.place(int(wrong.argmax()))}: {problem}", fix, cause)


def sparse_matrix(values: "Any", columns: "Any", row_starts: "Any", width: int = 1) -> "Any":
    columns = numpy.asarray(columns, "int64")
    shape = len(row_starts) - 1, max(width, int(columns.max(initial=0)) + 1)
    parts = numpy.asarray(values, "float32"), columns, numpy.asarray(row_starts, "int64")
    return import_module("scipy.sparse").csr_matrix(parts, shape)
