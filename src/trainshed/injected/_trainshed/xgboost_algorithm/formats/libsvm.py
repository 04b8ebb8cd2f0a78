"""libsvm: `label[:weight] [qid:N] index:value ...`, with indexes taken as written."""

from array import array

from ..reporting import UserError, quoted
from ..rows import Rows, numpy, sparse_matrix
from .text import open_text


def read(path: str, source: str, weighted: bool) -> "Rows | None":
    """Reads a libsvm file. Returns None if it has no rows."""
    labels = array("f")
    weights = array("f")
    values = array("f")
    columns = array("I")
    row_starts = array("q", [0])
    queries = array("q")
    lines = array("q")
    with open_text(path, source) as file:
        for number, line in enumerate(file, 1):
            words = line.partition("#")[0].split()
            if not words:
                continue
            try:
                word = words.pop(0)
                label, mark, weight = word.partition(":")
                labels.append(float(label))
                weights.append(float(weight) if mark else 1)
                if words and words[0].startswith("qid:"):
                    word = words.pop(0)
                    queries.append(int(word[len("qid:") :]))
                for word in words:
                    column, _, value = word.partition(":")
                    values.append(float(value))
                    columns.append(int(column))
            except (ValueError, OverflowError):
                raise _not_libsvm(f"{source}, line {number}", line, word) from None
            row_starts.append(len(values))
            lines.append(number)
            if 0 < len(queries) < len(lines):
                problem = f"{source}, line {number}: some lines have a qid, and others don't"
                raise UserError(problem, "Give one to every line")
    if not lines:
        return None
    rows = Rows(source, sparse_matrix(values, columns, row_starts), labels)
    rows.lines = lines
    rows.queries = numpy.asarray(queries) if queries else None
    rows.weights = numpy.asarray(weights) if weights.count(1) < len(weights) else None
    return rows


def _not_libsvm(place: str, line: str, word: str) -> UserError:
    if ":" not in line:
        return UserError(
            f"{place}: {quoted(line.strip())} isn't libsvm, which is what a channel with no "
            "content type is read as",
            'For CSV, pass TrainingInput(uri, content_type="text/csv")',
        )
    return UserError(
        f"{place}: {quoted(word)} isn't libsvm",
        "Write each line as a numeric label and then index:value pairs, with indexes from 0 up",
    )
