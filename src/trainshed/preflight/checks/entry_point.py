"""Programs that are missing, can't be parsed or can't be executed."""

import ast
from collections.abc import Iterator
from posixpath import basename

from trainshed.model.findings import Cause, Finding
from trainshed.preflight.case import Case, failure, listed, risk
from trainshed.preflight.tracing.facts import Script, Site

CAUSE = Cause.ENTRY_POINT_INVALID
_SERVING_HOOKS = ("model_fn", "input_fn", "predict_fn", "output_fn", "transform_fn")


def check(case: Case) -> Iterator[Finding]:
    for script in case.trace.scripts:
        yield from _line_endings(case, script) if script.exists else _missing(case, script)
    contents = case.prospect.contents
    python = "Python {}.{}".format(*contents.python) if contents else "Python"
    for bad in case.trace.bad_syntax:
        summary = f"{bad.site.file} isn't valid in {python}: {bad.message}"
        cause, fix = Cause.SCRIPT_ERROR, "correct that line"
        if "only supported in" in bad.message or "future feature" in bad.message:
            cause = Cause.VERSION_MISMATCH
            fix = "write it the older way, or choose an image with a newer Python"
        yield from failure(bad.site, cause, summary, fix, raises=("SyntaxError",), topic="version")
    yield from _hidden_hooks(case)


def _missing(case: Case, script: Script) -> Iterator[Finding]:
    code, name = case.prospect.code, _relative(case, script.path)
    files = code.sizes if code else {}
    same = [path for path in files if basename(path).lower() == basename(name).lower()]
    held = listed(code.entries("") if code else [], 15)
    what = "the entry point" if script.site.line is None else "the script"
    yield from failure(
        script.site,
        CAUSE,
        f"{what} {name} isn't in source_dir, which holds: {held}",
        f"name it {same[0]}" if same else "put it in source_dir, and name it relative to that",
        raises=("CalledProcessError",),
    )


def _line_endings(case: Case, script: Script) -> Iterator[Finding]:
    text, name = case.trace.sources.get(script.path, ""), _relative(case, script.path)
    first = text.partition("\n")[0]
    # The kernel looks for an interpreter whose name ends in a carriage return.
    unrunnable = script.through_shebang and first.startswith("#!") and first.endswith("\r")
    if unrunnable or ("\r\n" in text and script.path not in case.trace.trees):
        line = text[: text.index("\r\n")].count("\n") + 1
        yield from failure(
            Site(name, line, text.split("\n")[line - 1].strip(), script.site.sure),
            CAUSE,
            f"{name} has Windows line endings (CRLF), which the shell takes as part of each line",
            f"save it with LF line endings: dos2unix {name}",
            raises=(),
            certain=unrunnable,
        )


def _hidden_hooks(case: Case) -> Iterator[Finding]:
    launch = case.launch
    tree = launch and case.trace.trees.get(f"{launch.root}/{launch.entry}")
    # TensorFlow's models are served without the script, and its own API uses these names.
    if not (launch and launch.entry and tree) or case.imports("tensorflow"):
        return
    visible = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    for block in tree.body:
        is_main = isinstance(block, ast.If) and "'__main__'" in ast.unparse(block.test)
        for node in block.body if isinstance(block, ast.If) and is_main else []:
            if isinstance(node, ast.FunctionDef) and node.name in set(_SERVING_HOOKS) - visible:
                yield risk(
                    Site(launch.entry, node.lineno, f"def {node.name}(...):", sure=False),
                    CAUSE,
                    f"{node.name} is defined under `if __name__ == '__main__'`, so deploying the "
                    "model will fail",
                    f"move {node.name}, and the imports that it needs, to the top level",
                    "training runs the script, but an endpoint imports it",
                )


def _relative(case: Case, path: str) -> str:
    return path.removeprefix(f"{case.launch.root}/") if case.launch else path
