"""The interpreter ends cleanly on any program, however large or odd."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.preflight_cases import check_case, script_case

IMAGE = "pytorch-training:2.3.0-cpu-py311"
# Twenty functions, of which each calls the next one four times.
BRANCHING_CALLS = "".join(f"def f{n}():\n" + f" f{n + 1}()\n" * 4 for n in range(20)) + "f0()"


@pytest.mark.parametrize(
    ("script", "skipped"),
    [
        pytest.param("x = " + "-" * 20_000 + "1", "nested too deeply", id="nested"),
        pytest.param("#" * 2_000_000, "too large", id="large"),
        pytest.param("x = 0\n" * 60_000, "too large to follow", id="long"),
        pytest.param("a = [1] * 9\n" + BRANCHING_CALLS, "too large to follow", id="branching"),
    ],
)
def test_a_program_past_a_limit_is_skipped_by_name(tmp_path, script, skipped):
    report = check_case(script_case(script, image=IMAGE), tmp_path)
    assert report.findings == []
    assert skipped in report.skipped[0]


NAMES = st.sampled_from(
    [
        *(
            "a",
            "b",
            "os.environ",
            "sys.argv",
            "p",
            "p.add_argument",
            "p.parse_args",
            "os.path.join",
        ),
        *(
            "dict",
            "vars",
            "getattr",
            "setattr",
            "super",
            "Path",
            "os.system",
            "open",
            "f",
            "C",
            "map",
        ),
        *(
            "'--x'",
            "'/opt/ml/input/data/train'",
            "'{} %s'",
            "''",
            "0",
            "None",
            "[]",
            "{}",
            "()",
            "b'x'",
        ),
    ]
)
FORMS = [
    *("({})({})", "({})({}, {})", "({})(*{}, **{})", "({})[{}]", "({}) + ({})", "({}) % ({})"),
    *("[{}, {}]", "{{{}: {}}}", "({}) in ({})", "({}) or ({})", "[{} for a in ({}) if ({})]"),
    *(f"({{}}).{name}({{}})" for name in ("update", "append", "pop", "join", "format", "get")),
    *("({})('--x', default={}, nargs={})", "({})[{}:{}]", "({}) / ({})", "({}) < ({})"),
]
EXPRESSIONS = st.recursive(
    NAMES,
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=9,
)
STATEMENTS = ["a = {}", "b = {}", "a += {}", "a, b = {}", "({})[{}] = {}", "({}).x = {}", "{}"]
STATEMENTS += ["if {}: a = {}", "for b in {}: {}", "del ({})[{}]", "with ({}) as b: {}"]
LINES = st.builds(str.format, st.sampled_from(STATEMENTS), EXPRESSIONS, EXPRESSIONS, EXPRESSIONS)
START = """
import argparse, os, sys
from pathlib import Path
p, a, b = argparse.ArgumentParser(), [1], {"k": 1}
def f(x=1, *rest, **named): return x
class C:
    def __init__(self, x=None): self.x = x
"""


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(LINES, min_size=8, max_size=12))
def test_any_valid_program_can_be_followed(tmp_path_factory, lines):
    script = START + "\n".join([*lines, "p.parse_args()"])
    case = script_case(script, image=IMAGE)
    assert check_case(case, tmp_path_factory.getbasetemp()).skipped == []
