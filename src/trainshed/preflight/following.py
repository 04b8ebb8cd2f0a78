"""Traces a job from its launch: what is installed first, then the program, then named scripts."""

from posixpath import normpath

from trainshed.model.spec import DATA_ROOT, InputMode
from trainshed.preflight.launch import Launch, hyperparameters
from trainshed.preflight.prospect import Prospect
from trainshed.preflight.tracing import programs, shell
from trainshed.preflight.tracing.course import Region
from trainshed.preflight.tracing.disk import Disk
from trainshed.preflight.tracing.environment import Environment
from trainshed.preflight.tracing.facts import Trace
from trainshed.preflight.tracing.process import OutOfSteps, Program, Start, World
from trainshed.preflight.tracing.statements import run_python
from trainshed.preflight.tracing.values import Unknown, from_text


def follow(prospect: Prospect, launch: Launch) -> Trace:
    trees = {f"{DATA_ROOT}/{name}": tree for name, tree in prospect.channels.items()}
    trees |= {launch.root: prospect.code} if launch.root != "/" else {}
    disk = Disk(trees)
    for folder in prospect.spec.synced_folders:
        disk.may_write(folder.path)
    for channel in prospect.spec.channels:  # beside its folder, AWS puts a manifest or the pipes
        disk.may_write(
            f"{DATA_ROOT}/{channel.name}" + ("_" if channel.mode is InputMode.PIPE else "-manifest")
        )
    world = World(disk, prospect.contents, launch.root, prospect.has_gpu, run_python)
    # An image that we don't know may do anything with the script that it is told of.
    world.lost = prospect.contents is None and prospect.spec.command is None
    given = {name: from_text(value) for name, value in launch.variables.items()}
    site = world.site(launch.entry or "", None, "")
    start = Start(site, launch.root, Environment(world.course, given, launch.closed))
    try:
        _install(world, start, launch)
        _start(world, start, launch)
        _follow_named_scripts(world, start, prospect)
    except (OutOfSteps, RecursionError):
        world.trace.skipped.append("the rest of the program: it is too large to follow")
    return world.trace


def _install(world: World, start: Start, launch: Launch) -> None:
    if launch.requirements:
        site = world.site(launch.requirements, None, "")
        programs.install(world, Start(site, start.cwd, start.environment), ["-r", site.file])
    if launch.installs_package:
        site = world.site("setup.py", None, "")
        programs.install(world, Start(site, start.cwd, start.environment), ["."])


def _start(world: World, start: Start, launch: Launch) -> None:
    entry = launch.entry or ""
    program = Program(entry, list(map(from_text, launch.arguments)))
    if launch.installs_package:
        program = Program(entry.removesuffix(".py"), program.arguments, is_module=True)
    if launch.command:
        shell.run_command(world, start, launch.command)
    elif not (entry.endswith(".py") or launch.installs_package):
        if launch.sets_ranks:
            start = programs.with_ranks(start)
        shell.run_command(world, start, [f"./{entry}", *launch.arguments])
    elif launch.sets_ranks:
        programs.launch(world, start, program, xla=launch.launcher == "pytorch_xla_multi_worker")
    else:
        world.run_python(world, start, program)


def _follow_named_scripts(world: World, start: Start, prospect: Prospect) -> None:
    """A launcher that we couldn't follow probably runs them."""
    xla = any("xla_spawn" in text for text in world.trace.sources.values())
    for value in hyperparameters(prospect.spec).values():
        path = normpath(f"{start.cwd}/{value}")
        is_script = (
            isinstance(value, str) and value.endswith(".py") and world.disk.was_shipped(path)
        )
        if (
            is_script
            and path not in world.trace.sources
            and path != f"{start.cwd}/{start.site.file}"
        ):
            world.course.enter(Region())
            unsure = Start(world.site(path, None, ""), start.cwd, start.environment)
            programs.launch(world, unsure, Program(path, [Unknown()]), xla)
