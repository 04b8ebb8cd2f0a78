"""What a check reads, and the one place that decides between an error and a warning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from trainshed.diagnosis.findings import error, warning
from trainshed.model.findings import Cause, Confidence, Finding
from trainshed.preflight.entry_point import EntryPoint
from trainshed.preflight.input import PreflightInput
from trainshed.preflight.interpreter.facts import Call, Facts, ProgramPoint


@dataclass(frozen=True)
class CheckContext:
    job: PreflightInput
    entry_point: EntryPoint | None
    facts: Facts

    def calls(self, *functions: str) -> Iterator[Call]:
        wanted = set(functions) - self.facts.patched
        return (call for call in self.facts.calls if call.function in wanted)

    def training_arguments(self) -> Iterator[Call]:
        calls = self.calls("TrainingArguments", "Seq2SeqTrainingArguments", "SFTConfig")
        return (call for call in calls if call.package in ("transformers", "trl"))

    def imports(self, package: str) -> bool:
        return any(each.module.partition(".")[0] == package for each in self.facts.imports)

    @cached_property
    def text(self) -> str:
        """All the source that was followed."""
        return "\n".join(self.facts.sources.values())


def predict_failure(
    point: ProgramPoint,
    cause: Cause,
    summary: str,
    fix: str,
    *,
    raises: tuple[str, ...],
    topic: str = "(?!)",
    certain: bool = True,
    evidence: Sequence[str] = (),
    only_here: bool = False,
) -> Iterator[Finding]:
    """Nothing if the code catches what it `raises`, or first asks about `topic`.

    An error only if the job surely gets there, and it is `certain` to fail then.
    """
    if point.is_guarded(raises, topic):
        return
    details = {**place(point), "evidence": list(evidence), "only_here": only_here}
    if point.sure and certain:
        yield error(cause, summary, fix, **details)
    else:
        conditional = any(branch.condition for branch in point.branches)
        likely = (point.sure or certain) and not conditional
        confidence = Confidence.LIKELY if likely else Confidence.POSSIBLE
        yield warning(cause, summary, fix, confidence=confidence, **details)


def warn_of_risk(
    point: ProgramPoint | None, cause: Cause, summary: str, fix: str, *evidence: str
) -> Finding:
    details = place(point) if point else {}
    return warning(
        cause, summary, fix, confidence=Confidence.LIKELY, evidence=list(evidence), **details
    )


def place(point: ProgramPoint) -> dict[str, str | None]:
    return {"location": point.location or None, "code": point.code or None}


def join_names(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(names[:most]) + more) or "nothing"
