"""What a check reads, and the one place that decides between an error and a warning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from trainshed.diagnosis.findings import error, warning
from trainshed.model.findings import Cause, Confidence, Finding
from trainshed.preflight.launch import Launch
from trainshed.preflight.prospect import Prospect
from trainshed.preflight.tracing.facts import Call, Site, Trace


@dataclass(frozen=True)
class Case:
    prospect: Prospect
    launch: Launch | None
    trace: Trace

    def calls(self, *functions: str) -> Iterator[Call]:
        wanted = set(functions) - self.trace.patched
        return (call for call in self.trace.calls if call.function in wanted)

    def training_arguments(self) -> Iterator[Call]:
        calls = self.calls("TrainingArguments", "Seq2SeqTrainingArguments", "SFTConfig")
        return (call for call in calls if call.package in ("transformers", "trl"))

    def imports(self, package: str) -> bool:
        return any(each.module.partition(".")[0] == package for each in self.trace.imports)

    @cached_property
    def text(self) -> str:
        """All the source that was followed."""
        return "\n".join(self.trace.sources.values())


def failure(
    site: Site,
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
    if site.prepared_for(raises, topic):
        return
    details = {**place(site), "evidence": list(evidence), "only_here": only_here}
    if site.sure and certain:
        yield error(cause, summary, fix, **details)
    else:
        conditional = any(region.condition for region in site.regions)
        likely = (site.sure or certain) and not conditional
        confidence = Confidence.LIKELY if likely else Confidence.POSSIBLE
        yield warning(cause, summary, fix, confidence=confidence, **details)


def risk(site: Site | None, cause: Cause, summary: str, fix: str, *evidence: str) -> Finding:
    details = place(site) if site else {}
    return warning(
        cause, summary, fix, confidence=Confidence.LIKELY, evidence=list(evidence), **details
    )


def place(site: Site) -> dict[str, str | None]:
    return {"location": site.location or None, "code": site.code or None}


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(names[:most]) + more) or "nothing"
