"""Follows shell scripts and the subprocesses that Python starts, one command at a time."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from posixpath import basename

from trainshed.preflight.tracing import programs
from trainshed.preflight.tracing.course import Region
from trainshed.preflight.tracing.disk import absolute
from trainshed.preflight.tracing.environment import Environment
from trainshed.preflight.tracing.facts import Command, MissingVariable, Script, Site
from trainshed.preflight.tracing.objects import Arguments
from trainshed.preflight.tracing.process import Process, Program, Start, World
from trainshed.preflight.tracing.values import (
    HOLE,
    Absent,
    Items,
    Unknown,
    Value,
    from_text,
    text_of,
    truth,
)

MAX_PROCESS_DEPTH = 5
_SHELLS = ("sh", "bash", "dash", "zsh")
_HARMLESS = {
    *("echo", "printf", "ls", "pwd", "cat", "df", "du", "free", "nvidia-smi", "nproc", "date"),
    *("hostname", "whoami", "which", "printenv", "sleep", "true", ":", "chmod", "lscpu", "head"),
    *("tail", "grep", "uname", "wc", "tree", "nvcc", "ulimit", "[", "[[", "test"),
}
_WRITE_WHERE_TOLD = ("mkdir", "touch", "rm", "cp", "mv")
_CONTROL = {"if", "then", "else", "elif", "for", "while", "until", "do", "case", "function", "{"}
_QUESTIONS = {"if", "case", "[", "[[", "test"}
_CLOSING = {"fi", "done", "esac", "}"}
_PREFIXES = {"exec", "time", "nohup", "env", "sudo"}
_COMMENT = re.compile(r"(^|\s)#[^\"']*$|^\s*#.*")
_DESCRIPTOR = re.compile(r"(?<=\s)\d(?=>)")
# Substitutions, braces that expand, and operators that are only text.
_UNFOLLOWED = re.compile(
    r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|(?<!\$)\{[^{}\s\"']*(,|\.\.)[^{}\s\"']*\}"
    r"|[\"'][<>&|;()]+[\"']|\\[<>&|;()]|(?<=\s)#.*"
)
_SETS_AS_IT_EXPANDS = re.compile(r"\$\{\w+:?=")
# After these, we no longer know the variables or the arguments.
_UNSETTLING = {"exit", "trap", "shift", "unset", "read", "declare", "typeset", "local", "readonly"}
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+)|\{[^}]*\}|[#?$!*@])")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


def run_command(world: World, start: Start, words: Sequence[str]) -> None:
    """`start.site.sure` says whether its failure certainly fails the job."""
    if not words:
        return
    world.step(10)
    world.trace.commands.append(Command(start.site, tuple(words)))
    name, depth = basename(words[0]), len(world.course.regions)
    if name in _HARMLESS:
        return
    if not start.site.sure:
        world.course.enter(Region())
    world.depth += 1
    if world.depth > MAX_PROCESS_DEPTH or not _run(world, start, name, words):
        world.anything_may_change(start.site)
    world.depth -= 1
    world.course.leave_to(depth)


def _run(world: World, start: Start, name: str, words: Sequence[str]) -> bool:
    """Whether it could be followed."""
    if name in _SHELLS:
        options = [word for word in words[1:3] if word.startswith("-")]
        rest = words[1 + len(options) :]
        if rest and any("c" in option for option in options):
            _Shell(world, start, "", []).run(rest[0])
            return True
        return bool(rest) and _run_file(world, start, rest, through_shebang=False)
    if name in _WRITE_WHERE_TOLD and not any("-packages" in word for word in words):
        for word in words[1:]:
            world.disk.may_write(absolute(word, start.cwd))
        return not any(HOLE in word for word in words)
    # A Python that is named by its path may be another environment's.
    if "/" not in words[0] and programs.run_known(world, start, name, words[1:]):
        return True
    return "/" in words[0] and _run_file(world, start, words, through_shebang=True)


def _run_file(world: World, start: Start, words: Sequence[str], through_shebang: bool) -> bool:
    path = absolute(words[0], start.cwd)
    content, exists = world.disk.read(path), world.disk.exists(path)
    if exists is not None or content is not None:
        world.trace.scripts.append(Script(start.site, path, exists is not False, through_shebang))
    if content is None or b"\0" in content:
        return False
    text = world.trace.sources[path] = content.decode(errors="replace")
    first_line = text.partition("\n")[0] if through_shebang and text.startswith("#!") else "sh"
    if "python" in first_line:
        world.run_python(world, start, Program(path, list(map(from_text, words[1:]))))
    elif "sh" in first_line:
        _Shell(world, start, path, words[1:], stops=" -e" in first_line).run(text)
    return "python" in first_line or "sh" in first_line


class _Shell:
    def __init__(
        self, world: World, start: Start, path: str, arguments: Sequence[str], stops: bool = False
    ) -> None:
        self._world = world
        self._start = replace(start, environment=start.environment.copy())
        self._path = path
        self._arguments = arguments
        self._stops_at_errors = stops
        self._straight = start.site.sure  # nothing so far could have changed the course
        self._asks = False  # it has tested something, so it may know better than we do

    def run(self, text: str) -> None:
        commands = list(_commands(text))
        for index, (number, line, words, separator) in enumerate(commands):
            last = index == len(commands) - 1
            to_the_end = all(each[3] == "&&" for each in commands[index:-1][:20])
            fatal = (last or to_the_end or words[:1] == ["exec"]) or (
                self._stops_at_errors and separator != "&&"
            )
            self._straight &= separator in (";", "&&") and not _CONTROL & set(words[:1])
            site = self._start.site
            if self._path:
                site = self._world.site(self._path, number, line)
            self._asks |= words[0] in _QUESTIONS or separator == "||"
            site = replace(site, sure=site.sure and self._straight and fatal)
            depth = len(self._world.course.regions)
            if self._asks:
                self._world.course.enter(Region(fallback=True))
                site = replace(site, sure=False, regions=tuple(self._world.course.regions))
            self._follow(words, site)
            self._world.course.leave_to(depth)
            self._straight &= separator != "&&" or to_the_end

    def _follow(self, raw: list[str], site: Site) -> None:
        if any(map(_SETS_AS_IT_EXPANDS.search, raw)):
            self._start.environment.forget_values()
        words = [word for each in raw for word in self._expand(each, site)]
        if redirect := next((i for i, w in enumerate(words) if re.fullmatch("[<>&]+", w)), None):
            for target in words[redirect + 1 :]:
                self._world.disk.may_write(absolute(target, self._start.cwd))
            self._straight &= "<<" not in words
            words = words[:redirect]
        while words and words[0] in _CONTROL | _CLOSING | _PREFIXES:
            words = words[1:]
        shared = self._start.environment
        environment = shared.copy()
        exporting = words[:1] == ["export"]
        words = words[exporting:]
        assigned = {}
        while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
            value = from_text(assignment[2]) if self._straight else Unknown()
            assigned[assignment[1]], words = value, words[1:]
        for name, value in assigned.items():
            (environment if words and not exporting else shared).set(name, value)
        if words and not exporting and not self._builtin(words):
            run_command(self._world, Start(site, self._start.cwd, environment), words)

    def _builtin(self, words: list[str]) -> bool:
        if words[0] in ("cd", "pushd", "popd"):
            known = self._straight and len(words) == 2 and not words[1].startswith("-")
            self._start.cwd = absolute(words[1], self._start.cwd) if known else HOLE
        elif words[0] == "set":
            self._stops_at_errors |= any(re.match(r"-\w*e|errexit", word) for word in words)
            self._stops_at_errors &= not any(word.startswith("+") for word in words)
            self._arguments = [HOLE] if "--" in words else self._arguments
        elif words[0] in _UNSETTLING or words[0] in ("source", ".", "eval"):
            self._straight, self._arguments = False, [HOLE]
            self._start.environment.forget_values()
            return words[0] in _UNSETTLING
        return words[0] in ("cd", "pushd", "popd", "set")

    def _expand(self, word: str, site: Site) -> Sequence[str]:
        if word in ("$@", "${@}", "$*"):
            return self._arguments

        def value_of(match: re.Match[str]) -> str:
            value = self._start.environment.get(match[1] or match[2])
            if not isinstance(value, Absent):
                return text_of(value)
            missing = MissingVariable(replace(site, sure=False), value.variable)
            self._world.trace.missing_variables.append(missing)
            return ""

        expanded = _VARIABLE.sub(value_of, word)
        # Quotes are gone by now, so we can't tell whether the shell would split or glob it.
        unsure = (expanded != word and (not expanded or " " in expanded)) or "*" in word
        return [expanded + HOLE if unsure else expanded]


def _commands(text: str) -> Iterator[tuple[int, str, list[str], str]]:
    """Each with its line's number and text, and the operator that follows it."""
    joined, first = "", 0
    for number, line in enumerate(text.replace("\r", "").split("\n"), start=1):
        joined, first = joined + line.removesuffix("\\"), first or number
        if line.endswith("\\"):
            continue
        plain = _DESCRIPTOR.sub("", _UNFOLLOWED.sub(HOLE, _COMMENT.sub("", joined)))
        lexer = shlex.shlex(plain, posix=True, punctuation_chars=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        try:
            tokens = list(lexer)
        except ValueError:  # a quote that runs on
            tokens = ["{", HOLE]
        words: list[str] = []
        for token in [*tokens, ";"]:
            if re.fullmatch(r"[;|&()]+", token):
                if words:
                    yield first, joined, words, token
                words = []
            else:
                words.append(token)
        joined, first = "", 0


def _subprocess(
    process: Process, arguments: Arguments, *, checked: bool, through_shell: bool = False
) -> Value:
    command, site = arguments.get(0, "args", "command", "cmd"), process.site()
    checked = checked or truth(arguments.named.get("check")) is True
    cwd, given = arguments.get(None, "cwd"), arguments.get(None, "env")
    environment = (given if isinstance(given, Environment) else process.environment).copy()
    if given is not None and not isinstance(given, Environment):
        environment.forget_values()
        environment.set("PYTHONPATH", Unknown())
    start = Start(
        replace(site, sure=site.sure and checked),
        process.cwd if cwd is None else process.path(cwd),
        environment,
    )
    if isinstance(command, Items | tuple):
        words = [*map(text_of, command), *[HOLE] * getattr(command, "open", False)]
        run_command(process.world, start, words)
    elif through_shell or truth(arguments.get(None, "shell")) is not False:
        run_command(process.world, start, ["sh", "-c", text_of(command)])
    else:
        run_command(process.world, start, [text_of(command)])
    return Unknown()


MODELS: dict[str, Callable[[Process, Arguments], Value]] = {
    **dict.fromkeys(
        ("subprocess.check_call", "subprocess.check_output"), partial(_subprocess, checked=True)
    ),
    **dict.fromkeys(
        ("subprocess.run", "subprocess.call", "subprocess.Popen"),
        partial(_subprocess, checked=False),
    ),
    **dict.fromkeys(
        ("os.system", "os.popen", "subprocess.getoutput", "subprocess.getstatusoutput"),
        partial(_subprocess, checked=False, through_shell=True),
    ),
}
