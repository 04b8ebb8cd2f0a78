from trainshed.core.evidence import Evidence, FinalStatus
from trainshed.core.findings import Cause, Confidence, Finding, Severity
from trainshed.core.progress_bars import split_line
from trainshed.diagnosis.helpers import error
from trainshed.diagnosis.parsing.classify import LOSS
from trainshed.diagnosis.rule import LIKELY, Pattern, Rule


def is_broken(line: str) -> bool:
    """Says whether the newest loss on a log line, which a bar may share, is NaN or infinite."""
    losses = [match[1] for piece in split_line(line) if (match := LOSS.search(piece.text))]
    return bool(losses) and losses[-1].lower().lstrip("-") in ("nan", "inf")


def _lost(evidence: Evidence) -> Finding | None:
    """Reports a loss that ended as NaN. One that recovers is only fp16 finding its scale."""
    broken = [is_broken(line) for line in evidence.losses]
    if not broken or not broken[-1]:
        return None
    lasting = broken[-2:] == [True, True] or evidence.ending is FinalStatus.FAILED
    last_good = [line for line in evidence.losses if not is_broken(line)][-1:]
    return error(
        Cause.NUMERIC_DIVERGENCE,
        "the training loss became NaN or infinite, and stayed so",
        RULE.fix,
        severity=Severity.ERROR if lasting else Severity.WARNING,
        confidence=Confidence.LIKELY,
        evidence=[line[:200] for line in (*last_good, evidence.losses[-1])],
    )


RULE = Rule(
    Cause.NUMERIC_DIVERGENCE,
    meaning="Training produced NaN or infinity.",
    fix="lower the learning rate, clip gradients, use bf16 or full precision instead of fp16, and "
    "check the inputs for NaN",
    priority=2,
    detect=_lost,
    keywords=r"\bnan\b|\binf\b|diverge\w*|overflow|not finite|not positive.definite|converge",
    patterns=[
        Pattern(
            r"NanLoss|NaN loss|loss (is|became|was|went|has become) (nan|inf|not finite"
            r"|non-finite)|non-?finite (loss|grad)|returned nan values"
            r"|loss scale already at minimum|Minimum loss scale reached"
            r"|is non-finite, so it cannot be clipped|had (NaN|Inf) values"
            r"|probability tensor contains either|Invalid loss, terminating"
            r"|(nan|inf) (detected|encountered|found) in (the )?(loss|grad)"
            r"|Nan in summary histogram|loss.*diverge|Model diverged"
            r"|Expected parameter .* found invalid values|gradients? (are|is|contains?) (nan|inf)",
            "the loss or its gradients became NaN or infinite",
        ),
        Pattern(
            r"(Input|y_pred|y_score) contains (NaN|infinity)",
            "the model's predictions are NaN",
            within=r"sklearn/metrics/",
        ),
        Pattern(
            r"input_val >= zero && input_val <= one"
            r"|all elements of input should be between 0 and 1|FloatingPointError"
            r"|cannot convert float NaN",
            "a value in the model became NaN",
            strength=LIKELY,
        ),
    ],
)
