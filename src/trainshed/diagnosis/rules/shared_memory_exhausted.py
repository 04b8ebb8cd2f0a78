from trainshed.core.evidence import Evidence
from trainshed.core.findings import Cause, Finding
from trainshed.diagnosis.helpers import amended, instance_of
from trainshed.diagnosis.rule import LIKELY, Groups, Pattern, Rule
from trainshed.util.units import format_size


def _with_size(finding: Finding, evidence: Evidence, groups: Groups) -> Finding:
    """Adds how much of /dev/shm was seen in use."""
    failure, instance = evidence.local and evidence.local.failure, instance_of(evidence)
    if not (failure and instance and failure.peak_shm):
        return finding
    size = format_size(instance.memory_bytes // 2)
    return amended(
        finding, f"/dev/shm was seen holding {format_size(failure.peak_shm)} of its {size}"
    )


RULE = Rule(
    Cause.SHARED_MEMORY_EXHAUSTED,
    meaning="`/dev/shm` ran out.",
    note="Loader workers and NCCL pass data through it.",
    fix="use fewer DataLoader workers, or a smaller batch or prefetch_factor; num_workers=0 needs "
    "none",
    priority=5,
    refine=_with_size,
    keywords=r"shared memory|\bshm\b|too many open files|received 0 items of ancdata",
    patterns=[
        Pattern(
            r"(insufficient|out of) shared memory"
            r"|unable to (write to file|mmap.*|open shared memory object) </torch_"
            r"|unable to allocate shared memory|killed by signal: Bus error",
            "the loader's workers ran out of shared memory",
        ),
        Pattern(
            r"/dev/shm.*No space left|No space left.*/dev/shm"
            r"|Error while creating shared memory segment"
            r"|(posix_fallocate|shm_?open|shmCreate|shm\.\w+:\d+).*(No space left|failed)"
            r"|failed to extend /dev/shm",
            "/dev/shm is full",
        ),
        Pattern(
            r"No space left",
            "/dev/shm is full",
            within=r"multiprocessing/(synchronize|shared_memory|heap|reductions)|/dev/shm"
            r"|share_memory",
        ),
        Pattern(
            r"Bus error|SIGBUS|(exit ?code|return ?code)\W{1,4}(-7|135|249)\b",
            "a process died of a bus error, as it does when /dev/shm is full",
            strength=LIKELY,
        ),
    ],
)
