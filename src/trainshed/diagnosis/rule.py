"""Defines what a file in `rules/` is made of, and matches its patterns against a log's errors."""

import importlib
import pkgutil
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

from trainshed.core.evidence import Evidence, ParsedException
from trainshed.core.findings import Cause, Finding
from trainshed.diagnosis.fixes import NO_VARIANTS, FixVariants, fix_for

MAX_TEXT = 3000  # characters of an error that are read
SHORT_TEXT = 300
FULL_READING = 40_000  # characters; after that, only the start of each error is read
# No cause is guessed from the words of these errors, though a pattern can still match them.
_CODING_MISTAKES = re.compile(
    r"(Name|UnboundLocal|ZeroDivision|Attribute|Type|Index|Key|Syntax|Recursion)Error"
)
_PATHS = re.compile(r"(?<![\w:])/[\w./-]{2,300}")

# The named groups of the pattern that matched. It is empty when a cause was only guessed.
Groups = Mapping[str, str | None]


class Strength(IntEnum):
    """Ranks how much a pattern says about the root cause."""

    ECHO = 0  # what happens to a process when another one has failed
    GUESS = 1  # no pattern matched, but the words or the place suggest it
    SYMPTOM = 2  # has many causes, so any other explanation comes first
    LIKELY = 3
    CERTAIN = 4


ECHO = Strength.ECHO
GUESS = Strength.GUESS
SYMPTOM = Strength.SYMPTOM
LIKELY = Strength.LIKELY
CERTAIN = Strength.CERTAIN


@dataclass(frozen=True)
class Pattern:
    """Describes how a cause shows in a log. `summary` and `fix` may use its named groups."""

    regex: str  # sought in "Type: message"; `.*` reaches 300 characters, across lines
    summary: str  # the finding's first line
    fix: str = ""  # if empty, the rule's fix is given
    strength: Strength = CERTAIN
    within: str = ""  # a regex that must also match the frames, each as "file function code"
    context: str = ""  # a regex that must also match somewhere in the log
    wins_ties: bool = False  # a pattern with `within` or `context` wins ties without this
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
    patterns: Sequence[Pattern] = ()
    # For errors that no pattern knows: words that suggest this cause, and library code that does.
    keywords: str = ""
    library_paths: str = ""
    # Breaks ties. A full disk makes pip fail, so `disk-full` stands above that failure.
    priority: int = 0
    # Adds what the job's settings and measurements say, once a pattern has matched.
    refine: Callable[[Finding, Evidence, Groups], Finding] = lambda finding, _evidence, _groups: (
        finding
    )
    # Finds the cause from measurements or the log as a whole, with no pattern.
    detect: Callable[[Evidence], Finding | None] = lambda evidence: None


@dataclass(frozen=True)
class RuleMatch:
    """Records that a rule's pattern matched an error."""

    rule: Rule
    pattern: Pattern
    raised: ParsedException
    groups: Groups

    @property
    def weight(self) -> tuple[int, int, bool]:
        """Ranks this reading among those of the same error. The greatest wins."""
        return (
            self.pattern.strength,
            self.rule.priority,
            bool(self.pattern.within or self.pattern.context or self.pattern.wins_ties),
        )

    def filled(self, template: str) -> str:
        """Puts the matched groups into a pattern's summary or fix."""
        found = {name: (text or "")[:200] for name, text in self.groups.items()}
        return template.format_map(defaultdict(str, found))

    def fix(self, evidence: Evidence) -> str:
        """Returns the pattern's fix, or else the rule's, worded for the job."""
        if self.pattern.fix:
            return fix_for(evidence, self.filled(self.pattern.fix), self.pattern.variants)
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
        self._in_log = cache(lambda regex: bool(_compiled(regex).search(evidence.text)))

    def read(self, chain: Sequence[ParsedException], last_words: bool = False) -> RuleMatch | None:
        """Finds the most telling pattern.

        Ties go to the later exception, then the earlier pattern.
        """
        rule_matches = [
            rule_match
            for raised in reversed(chain[-8:])
            for rule_match in self._all(raised)
            if raised.type
            or not rule_match.pattern.raised_only
            or (last_words and rule_match.pattern.strength is CERTAIN)
        ]
        return max(rule_matches, key=lambda rule_match: rule_match.weight, default=None)

    def guess(self, chain: Sequence[ParsedException]) -> RuleMatch | None:
        """Picks the rule whose topic has the most words in the error, or whose home raised it."""
        best: tuple[tuple[int, int], RuleMatch] | None = None
        for raised in chain[-8:]:
            text = (
                "" if _CODING_MISTAKES.fullmatch(raised.type) else _PATHS.sub("", raised.text[:600])
            )
            frames = [f for f in raised.frames[-2:] if "-packages/" in raised.frames[-1].file]
            place = "\n".join(f"{frame.file} {frame.function}" for frame in frames)
            for rule in all_rules().values():
                words = {m[0].lower() for m in _compiled(rule.keywords or "(?!)").finditer(text)}
                score = len(words) + 2 * bool(
                    rule.library_paths and _compiled(rule.library_paths).search(place)
                )
                if score and (best is None or (score, rule.priority) > best[0]):
                    pattern = Pattern("", _as_summary(rule.meaning), strength=GUESS)
                    best = (score, rule.priority), RuleMatch(rule, pattern, raised, {})
        return best[1] if best else None

    def _all(self, raised: ParsedException) -> list[RuleMatch]:
        text = raised.text[: MAX_TEXT if self._characters_read < FULL_READING else SHORT_TEXT]
        self._characters_read += len(text)
        frames = "\n".join(f"{f.file} {f.function} {f.code[:200]}" for f in raised.frames[-25:])
        return [
            RuleMatch(rule, pattern, raised, match.groupdict())
            for rule in all_rules().values()
            for pattern in rule.patterns
            if frames or not pattern.within
            if (match := _compiled(pattern.regex).search(text))
            if not pattern.within or _compiled(pattern.within).search(frames)
            if not pattern.context or self._in_log(pattern.context)
        ]


@cache
def _compiled(regex: str) -> re.Pattern[str]:
    # Bounded, so that time stays linear in the length of a line.
    bounded = regex.replace(".*", r"[\s\S]{0,300}?").replace(r"\S+", r"\S{1,300}")
    return re.compile(bounded, re.IGNORECASE)


def _as_summary(meaning: str) -> str:
    sentence = meaning.rstrip(".")
    return sentence if sentence[1].isupper() else sentence[0].lower() + sentence[1:]
