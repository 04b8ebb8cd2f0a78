from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import ECHO, SYMPTOM, Pattern, Rule

NATIVE_CRASH_FIX = (
    "suspect the library called at that line, and packages that requirements.txt replaced"
)

RULE = Rule(
    Cause.SCRIPT_ERROR,
    meaning="Any other exception or crash in the user's code.",
    fix="correct the code at that line; this failure would be the same outside SageMaker",
    patterns=[
        Pattern(
            r"Segmentation fault|SIGSEGV|(exit ?code|return ?code)\W{1,4}(-11|139|245)\b"
            r"|double free|free\(\): invalid|illegal memory access",
            "native code crashed",
            NATIVE_CRASH_FIX,
            strength=SYMPTOM,
        ),
        Pattern(
            r"ChildFailedError|CalledProcessError|returned non-zero exit status"
            r"|ProcessExitedException|mpirun\S* (detected|noticed)|MPI_ABORT|^Crash: Aborted"
            r"|SIGABRT|^(\w+\.)*SystemExit",
            "a process that the job started failed, and its own error isn't in this text",
            "read the log further up, and the other hosts' streams",
            strength=ECHO,
        ),
    ],
)
