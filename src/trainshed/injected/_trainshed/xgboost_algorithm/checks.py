"""Finds the row that XGBoost would refuse without saying where, or would learn nonsense from."""

from ..causes import LABEL_OUT_OF_RANGE
from .reporting import UserError, notice, quoted
from .rows import Rows, numpy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .hyperparameters import Hyperparameters

ROWS_TO_SUSPECT_AN_INDEX = 20
_LABEL_FIRST = "Put the label in the first column"
_INDEX = "The first column looks like an index: save the file with index=False"


def check(parts: "Sequence[Rows]", settings: "Hyperparameters") -> None:
    """Raises UserError for the first bad value, label or mismatch of columns."""
    for part in parts:
        _check_values(part)
        _check_labels(part, settings)
    check_columns(parts)


def _check_values(rows: Rows) -> None:
    rows.refuse_any(
        ~numpy.isfinite(rows.labels),
        "the label is missing or infinite",
        f"{_LABEL_FIRST}, and drop the rows that have none",
    )
    if rows.weights is not None:
        wrong = ~numpy.isfinite(rows.weights) | (rows.weights < 0)
        rows.refuse_any(wrong, "the weight is missing or negative", "Make it 0 or more")
    if rows.sparse:
        infinite = numpy.zeros(len(rows.labels), bool)
        places = numpy.flatnonzero(numpy.isinf(rows.features.data))
        infinite[numpy.searchsorted(rows.features.indptr, places, "right") - 1] = True
    else:
        infinite = numpy.isinf(rows.features).any(axis=1)
    problem = "a feature is infinite, or too large for 32 bits"
    rows.refuse_any(infinite, problem, "Replace it with a finite number, or leave it empty")


def _check_labels(rows: Rows, settings: "Hyperparameters") -> None:
    labels = rows.labels
    objective = settings.objective
    fix = f"{_LABEL_FIRST}, or choose another objective"
    if objective.startswith("multi:"):
        classes = settings.parameters["num_class"]
        wrong = (labels < 0) | (labels >= classes) | (labels % 1 != 0)
        allowed = f"whole numbers from 0 to {classes - 1}, since num_class is {classes}"
        fix = f"{_LABEL_FIRST}, number the classes from 0, and set num_class to their count"
    elif objective.startswith("binary:") or objective == "reg:logistic":
        wrong = (labels < 0) | (labels > 1)
        allowed = "labels from 0 to 1"
        fix = f"{_LABEL_FIRST}, as 0 or 1, or use multi:softprob for more classes"
    elif objective in ("count:poisson", "reg:tweedie", "reg:gamma"):
        wrong = labels < 0
        allowed = "no negative label"
    elif objective == "reg:squaredlogerror":
        wrong = labels <= -1
        allowed = "labels above -1"
    else:
        wrong = numpy.zeros(1, bool)
        allowed = ""
    indexed = _looks_like_an_index(rows)
    problem = f"label {labels[wrong.argmax()]:g} is out of range for {objective}, which takes"
    rows.refuse_any(wrong, f"{problem} {allowed}", _INDEX if indexed else fix, LABEL_OUT_OF_RANGE)
    if indexed:
        notice(f"Warning: {rows.source}: every label is a different whole number. {_INDEX}.")


def _looks_like_an_index(rows: Rows) -> bool:
    """Says whether the labels look like row numbers, even after a shuffle and a split."""
    labels = rows.labels
    count = len(rows.labels)
    return bool(
        not rows.sparse
        and count >= ROWS_TO_SUSPECT_AN_INDEX
        and 0 <= labels.min() <= labels.max() < 20 * count
        and not (labels % 1).any()
        and len(numpy.unique(labels)) == count
    )


def check_columns(parts: "Sequence[Rows]") -> None:
    """Raises UserError unless all dense files have the same columns in the same order."""
    tables = [part for part in parts if not part.sparse]
    for rows in tables:
        here = rows.features.shape[1]
        there = tables[0].features.shape[1]
        if here != there:
            raise UserError(
                f"{rows.place(0)}: it has {here} features, and there are {there} in "
                + tables[0].source.replace("Channel", "channel", 1),
                "Give every file the same columns, and keep other files out of the prefix",
            )
    named = [rows for rows in tables if rows.columns]
    for rows in named:
        for number, (name, usual) in enumerate(zip(rows.columns or (), named[0].columns or ()), 1):
            if name != usual:
                raise UserError(
                    f"{rows.source}: column {number} is {quoted(name)}, and it is {quoted(usual)} "
                    "in " + named[0].source.replace("Channel", "channel", 1),
                    "Give every file the same columns in the same order",
                )
