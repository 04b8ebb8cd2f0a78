"""Parquet: the label, and then the features."""

from importlib import import_module

from ..reporting import UserError, notice, quoted
from ..rows import Rows, numpy


def read(path: str, source: str, weighted: bool) -> "Rows | None":
    """Reads a Parquet file. Returns None if it has no rows."""
    try:
        # pandas takes an index that it stored out of the columns.
        frame = import_module("pyarrow.parquet").read_table(path).to_pandas()
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0].split(". ")[0].rpartition(": ")[2].rstrip(".")
        fix = "Correct the channel's content_type, or keep other files out of its prefix"
        raise UserError(f"{source}: it can't be read as Parquet ({cause})", fix) from None
    if not len(frame):
        return None
    if weighted:
        notice("csv_weights applies only to CSV, so Parquet's second column is a feature.")
    if frame.shape[1] < 2:
        raise UserError(f"{source}: it has no features after its label", "Add their columns")
    table = numpy.empty(frame.shape, "float32")
    for index, (name, column) in enumerate(frame.items()):
        try:
            if column.dtype.kind in "mM":
                raise TypeError("it holds dates or times")
            table[:, index] = column.astype("float32")
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{source}: column {quoted(str(name))} isn't numeric ({quoted(str(error))})",
                "Encode it as numbers, or drop it",
            ) from None
    rows = Rows.of_table(source, table)
    rows.columns = list(map(str, frame.columns))
    return rows
