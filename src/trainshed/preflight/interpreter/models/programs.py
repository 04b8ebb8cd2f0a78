"""Models what Python, pip and the distributed launchers do with their command lines."""

import re
from collections.abc import Sequence
from dataclasses import replace

from trainshed.preflight.interpreter.branches import Branch
from trainshed.preflight.interpreter.facts import Install, XlaSpawn
from trainshed.preflight.interpreter.models.disk import absolute
from trainshed.preflight.interpreter.models.environ import RANK_VARIABLES
from trainshed.preflight.interpreter.state import AnalysisState, ProcessStart, Program
from trainshed.preflight.interpreter.values import UNKNOWN_PART, Unknown, Value, from_text

MAX_INCLUDES = 5
# Those marked True pass the script's arguments on as they are.
LAUNCHERS = {
    **dict.fromkeys(("torchrun", "torch.distributed.run", "mpirun", "mpiexec", "horovodrun"), True),
    **dict.fromkeys(("torch.distributed.launch", "deepspeed", "accelerate", "smddprun"), False),
    "torch_xla.distributed.sm_dist": False,
}
XLA_SPAWN = "torch_xla.distributed.xla_spawn"
_NOT_A_SCRIPT = {"-m", "--module", "--no-python", "--no_python"}
_WITH_VALUE = {
    *("-i", "--index-url", "--extra-index-url", "--trusted-host", "--timeout", "--retries"),
    *("--upgrade-strategy", "--no-binary", "--only-binary", "--progress-bar", "--cache-dir"),
}
_LOCAL_OPTIONS = ("--no-index", "-f", "--find-links", "-i", "--index-url")


def run_known(state: AnalysisState, start: ProcessStart, name: str, words: Sequence[str]) -> bool:
    """Follows a command if its program is modelled here, and returns whether it did."""
    if re.fullmatch(r"python[\d.]*", name):
        while words and re.fullmatch("-[uBO]+", words[0]):
            words = words[1:]
        if words[:1] == ["-m"] and len(words) > 1:
            return run_known(state, start, words[1], words[2:]) or _python(
                state, start, Program(words[1], _values(words[2:]), is_module=True)
            )
        runs_file = bool(words) and not words[0].startswith("-")
        return runs_file and _python(state, start, Program(words[0], _values(words[1:])))
    if re.fullmatch(r"pip[\d.]*", name):
        if "install" in words:
            install(state, start, words[list(words).index("install") + 1 :])
        return UNKNOWN_PART not in words[:1] and not {"download", "wheel"} & set(words)
    if name in LAUNCHERS or name == XLA_SPAWN or name.endswith("xla_spawn.py"):
        return _launch(state, start, name, words)
    return False


def install(state: AnalysisState, start: ProcessStart, words: Sequence[str]) -> None:
    """Records a run of `pip install`, given the words after that. It reads requirements files."""
    requirements: list[str] = []
    complete, from_index = True, True
    waiting = [(word, start.cwd, 0) for word in words]
    while waiting:
        word, folder, depth = waiting.pop(0)
        option, _, value = word.partition("=") if word.startswith("--") else (word, "", "")
        from_index &= not option.startswith(_LOCAL_OPTIONS)
        if option in ("-r", "--requirement") and (value or waiting):
            path = absolute(value or waiting.pop(0)[0], folder)
            content = state.disk.read(path) if depth < MAX_INCLUDES else None
            complete &= content is not None
            listed = _requirement_words(content or b"")
            state.step(len(listed))
            waiting += [(each, path.rpartition("/")[0], depth + 1) for each in listed]
        elif option in _WITH_VALUE and not value:
            waiting = waiting[1:]
        elif word.startswith("-"):
            complete &= not re.match(r"-[ertcf]|--(editable|target|prefix|constraint|find)", word)
        elif UNKNOWN_PART in word or re.search(r"[/@]|^\.|\.(whl|zip|gz)$", word.partition(";")[0]):
            complete = False
        else:
            requirements.append(word)
    upgrades = bool({"-U", "-qU", "--upgrade", "--force-reinstall"} & set(words))
    recorded = Install(start.point, tuple(requirements), complete, from_index, upgrades)
    state.facts.installs.append(recorded)


def _requirement_words(content: bytes) -> list[str]:
    """Converts a requirements file to the words of an equivalent command line."""
    text = content.decode("utf-8-sig", errors="replace").replace("\r", "").replace("\\\n", " ")
    lines = (re.sub(r"(^|\s)#.*| --hash.*", "", line).strip() for line in text.split("\n"))
    return [word for line in lines if line for word in (line.split() if line[0] == "-" else [line])]


def with_ranks(start: ProcessStart) -> ProcessStart:
    """Returns a process's start with the variables that a launcher sets for each rank."""
    start = replace(start, environment=start.environment.copy())
    for variable in RANK_VARIABLES:
        start.environment.set(variable, Unknown())
    return start


def run_as_rank(state: AnalysisState, start: ProcessStart, program: Program, xla: bool) -> None:
    """Follows a program as one of several ranks. With `xla`, its `_mp_fn` is called too."""
    devices_set = start.environment.mentions("GPU_NUM_DEVICES")
    start = with_ranks(start)
    if not xla:
        state.run_python(state, start, program)
        return
    name = program.target.rpartition("/")[2].removesuffix(".py")
    module = state.run_python(state, start, replace(program, name=name, then_call="_mp_fn"))
    if module and module.lines and not module.names.incomplete:
        spawn = XlaSpawn(start.point, module.path, "_mp_fn" in module.names, devices_set)
        state.facts.xla_spawns.append(spawn)


def _launch(state: AnalysisState, start: ProcessStart, name: str, words: Sequence[str]) -> bool:
    """Follows the script on a launcher's command line, and returns whether it found one."""
    scripts = [index for index, word in enumerate(words) if word.endswith(".py")]
    if not scripts or UNKNOWN_PART in words[scripts[0]] or _NOT_A_SCRIPT & set(words[: scripts[0]]):
        return False
    xla = "xla_spawn" in name
    exact = LAUNCHERS.get(name, xla)
    arguments = _values([*words[scripts[0] + 1 :], *[UNKNOWN_PART] * (not exact)])
    if name not in ("torchrun", "torch.distributed.run", XLA_SPAWN):  # less is known of the others
        state.branches.enter(Branch())
        start = replace(start, point=replace(start.point, sure=False))
    run_as_rank(state, start, Program(words[scripts[0]], arguments), xla)
    return True


def _python(state: AnalysisState, start: ProcessStart, program: Program) -> bool:
    if UNKNOWN_PART not in program.target and not program.target.endswith("setup.py"):
        state.run_python(state, start, program)
        return True
    return False


def _values(words: Sequence[str]) -> list[Value]:
    return list(map(from_text, words))
