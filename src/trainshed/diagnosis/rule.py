"""Defines what a file in `rules/` is made of, and matches its signs against a log's errors."""

import importlib
import pkgutil
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

from trainshed.core.evidence import Evidence, Raised
from trainshed.core.findings import Cause, Finding
from trainshed.diagnosis.fixes import NO_VARIANTS, FixVariants, fix_for

MAX_TEXT = 3000  # characters of an error that are read
SHORT_TEXT = 300
FULL_READING = 40_000  # characters; after that, only the start of each error is read
# Mistakes in code, whatever their words happen to be.
_SLIPS = re.compile(
    r"(Name|UnboundLocal|ZeroDivision|Attribute|Type|Index|Key|Syntax|Recursion)Error"
)
_PATHS = re.compile(r"(?<![\w:])/[\w./-]{2,300}")

# The named groups of the sign that matched. It is empty when a cause was only guessed.
Groups = Mapping[str, str | None]


class Strength(IntEnum):
    """Ranks how much a sign says about the root cause."""

    ECHO = 0  # what happens to a process when another one has failed
    GUESS = 1  # no sign matched, but the words or the place suggest it
    SYMPTOM = 2  # has many causes, so any other explanation comes first
    LIKELY = 3
    CERTAIN = 4


ECHO = Strength.ECHO
GUESS = Strength.GUESS
SYMPTOM = Strength.SYMPTOM
LIKELY = Strength.LIKELY
CERTAIN = Strength.CERTAIN


@dataclass(frozen=True)
class Sign:
    """Describes how a cause shows in a log. `summary` and `fix` may use its named groups."""

    pattern: str  # sought in "Type: message"; `.*` reaches 300 characters, across lines
    summary: str
    fix: str = ""  # else the rule's
    strength: Strength = CERTAIN
    within: str = ""  # sought in the frames, each as "file function code"
    context: str = ""  # sought in the whole log
    wins_ties: bool = False  # as a sign with `within` or `context` does
    raised_only: bool = False  # outside an exception, counts only as a failed job's last words
    variants: FixVariants = NO_VARIANTS  # of `fix`


@dataclass(frozen=True)
class Rule:
    """Holds all that is known of one cause: what it means, how it shows, and its usual fix."""

    cause: Cause
    meaning: str  # one sentence, which is also the summary when the cause is guessed
    fix: str
    note: str = ""  # more for the reference page
    variants: FixVariants = NO_VARIANTS  # of `fix`
    signs: Sequence[Sign] = ()
    # For errors that no sign knows: words that suggest this cause, and library code that does.
    topic: str = ""
    home: str = ""
    # Breaks ties. A full disk makes pip fail, so `disk-full` stands above that failure.
    depth: int = 0
    # Adds what the job's settings and measurements say, once a sign has matched.
    refine: Callable[[Finding, Evidence, Groups], Finding] = lambda finding, _evidence, _groups: (
        finding
    )
    # Finds the cause from measurements or the log as a whole, with no sign.
    detect: Callable[[Evidence], Finding | None] = lambda evidence: None


@dataclass(frozen=True)
class Reading:
    """Records that a rule's sign matched an error."""

    rule: Rule
    sign: Sign
    raised: Raised
    groups: Groups

    @property
    def weight(self) -> tuple[int, int, bool]:
        """Ranks this reading among those of the same error. The greatest wins."""
        return (
            self.sign.strength,
            self.rule.depth,
            bool(self.sign.within or self.sign.context or self.sign.wins_ties),
        )

    def filled(self, template: str) -> str:
        """Puts the matched groups into a sign's summary or fix."""
        found = {name: (text or "")[:200] for name, text in self.groups.items()}
        return template.format_map(defaultdict(str, found))

    def fix(self, evidence: Evidence) -> str:
        """Returns the sign's fix, or else the rule's, worded for the job."""
        if self.sign.fix:
            return fix_for(evidence, self.filled(self.sign.fix), self.sign.variants)
        return fix_for(evidence, self.rule.fix, self.rule.variants)


@cache
def all_rules() -> dict[Cause, Rule]:
    """Loads the rule of every file in `rules/`, in the order of `Cause`."""
    package = importlib.import_module("trainshed.diagnosis.rules")
    names = (module.name for module in pkgutil.iter_modules(package.__path__))
    rules = [importlib.import_module(f"{package.__name__}.{name}").RULE for name in names]
    return {rule.cause: rule for rule in sorted(rules, key=lambda r: list(Cause).index(r.cause))}


class Matcher:
    """Matches the errors of one log against every rule, within a budget of characters."""

    def __init__(self, evidence: Evidence) -> None:
        self._characters_read = 0
        self._in_log = cache(lambda pattern: bool(_compiled(pattern).search(evidence.text)))

    def read(self, chain: Sequence[Raised], last_words: bool = False) -> Reading | None:
        """Finds the most telling sign. Ties go to the later exception, then the earlier sign."""
        readings = [
            reading
            for raised in reversed(chain[-8:])
            for reading in self._all(raised)
            if raised.type
            or not reading.sign.raised_only
            or (last_words and reading.sign.strength is CERTAIN)
        ]
        return max(readings, key=lambda reading: reading.weight, default=None)

    def guess(self, chain: Sequence[Raised]) -> Reading | None:
        """Picks the rule whose topic has the most words in the error, or whose home raised it."""
        best: tuple[tuple[int, int], Reading] | None = None
        for raised in chain[-8:]:
            text = "" if _SLIPS.fullmatch(raised.type) else _PATHS.sub("", raised.text[:600])
            frames = [f for f in raised.frames[-2:] if "-packages/" in raised.frames[-1].file]
            place = "\n".join(f"{frame.file} {frame.function}" for frame in frames)
            for rule in all_rules().values():
                words = {m[0].lower() for m in _compiled(rule.topic or "(?!)").finditer(text)}
                score = len(words) + 2 * bool(rule.home and _compiled(rule.home).search(place))
                if score and (best is None or (score, rule.depth) > best[0]):
                    sign = Sign("", _as_summary(rule.meaning), strength=GUESS)
                    best = (score, rule.depth), Reading(rule, sign, raised, {})
        return best[1] if best else None

    def _all(self, raised: Raised) -> list[Reading]:
        text = raised.text[: MAX_TEXT if self._characters_read < FULL_READING else SHORT_TEXT]
        self._characters_read += len(text)
        frames = "\n".join(f"{f.file} {f.function} {f.code[:200]}" for f in raised.frames[-25:])
        return [
            Reading(rule, sign, raised, match.groupdict())
            for rule in all_rules().values()
            for sign in rule.signs
            if frames or not sign.within
            if (match := _compiled(sign.pattern).search(text))
            if not sign.within or _compiled(sign.within).search(frames)
            if not sign.context or self._in_log(sign.context)
        ]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # Bounded, so that time stays linear in the length of a line.
    bounded = pattern.replace(".*", r"[\s\S]{0,300}?").replace(r"\S+", r"\S{1,300}")
    return re.compile(bounded, re.IGNORECASE)


def _as_summary(meaning: str) -> str:
    sentence = meaning.rstrip(".")
    return sentence if sentence[1].isupper() else sentence[0].lower() + sentence[1:]
