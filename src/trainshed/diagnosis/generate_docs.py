"""Writes docs/causes.md from the rules."""

import re

from trainshed.diagnosis.rule import Rule, all_rules

_INTRODUCTION = """# Causes

The ids that findings carry. They are stable. `make docs` writes this page from the rules in
`src/trainshed/diagnosis/rules/`; [Diagnosis](diagnosis.md) says how one is chosen.
"""


def causes_page() -> str:
    return "\n".join([_INTRODUCTION, *map(_section, all_rules().values())])


def _section(rule: Rule) -> str:
    rows: dict[str, str] = {}
    for pattern in rule.patterns:
        rows.setdefault(_cell(pattern.summary), _cell(pattern.fix) or "the usual")
    table = "".join(f"| {finding} | {fix} |\n" for finding, fix in rows.items())
    usual = "; ".join(rule.fix.splitlines())
    meaning = f"{rule.meaning} {rule.note}".rstrip()
    text = f"## {rule.cause}\n\n{meaning}\n\nThe usual fix: {usual}.\n"
    return f"{text}\n| Finding | Fix |\n|---|---|\n{table}" if table else text


def _cell(template: str) -> str:
    """Formats a summary or fix for a table, with its groups' names in capitals."""
    named = re.sub(r"(?<!\{)\{(\w+)\}(\{\w+\})?", lambda match: match[1].upper(), template)
    return re.sub(r"\s*\n\s*", "<br>", named.format())


if __name__ == "__main__":
    print(causes_page(), end="")
