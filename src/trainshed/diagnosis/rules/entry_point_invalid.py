from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import SYMPTOM, Pattern, Rule

RULE = Rule(
    Cause.ENTRY_POINT_INVALID,
    meaning="The program is missing, misnamed, or can't be executed.",
    fix="make entry_point the script's path inside source_dir",
    priority=3,
    keywords=r"entry.?point|\bshebang|user script|sagemaker_program|submit_directory|source_dir",
    library_paths=r"sagemaker_(training|containers)/_?(entry_point|modules|files)",
    patterns=[
        Pattern(
            r"can't open file '(?P<name>[^']+)'|can't find '__main__' module"
            r"|No file named \S+ was found in directory",
            "the entry point {name} isn't among the job's code",
            wins_ties=True,
        ),
        Pattern(
            r"python[\d.]*: (No module named (?!mpi4py|torch|deepspeed|accelerate|smdist|horovod"
            r"|pip)|Error while finding module spec)",
            "the entry point was run as a module, and there is none of that name",
            "with a setup.py in source_dir, entry_point must name an installed module; or remove "
            "setup.py",
            wins_ties=True,
        ),
        Pattern(
            r"exec format error|cannot execute binary file",
            "the program can't be executed",
            "give the script a #! line, and build the image for the instance's processor "
            "(linux/amd64)",
        ),
        Pattern(
            r"bad interpreter|\$'\\r'|\\r'?: No such file|invalid option name|set: Illegal option"
            r"|set: (pipefail|-)\W*: invalid",
            "the script has Windows line endings, or a wrong #! line",
            "save the script with LF line endings",
            wins_ties=True,
        ),
        Pattern(
            r"executable file not found|exec user process caused|CannotStartContainerError"
            r"|docker run <image> train|OCI runtime create failed"
            r"|exec:? \S+ (failed: )?(no such file|permission denied|not found)",
            "the image has no program that can be started",
            "put an executable named train on the image's PATH, or set ContainerEntrypoint",
            wins_ties=True,
        ),
        Pattern(
            r"(\./\S+|\.sh|\btrain): (Permission denied|(command )?not found|No such file)"
            r"|: (import|from): (command )?not found|import-im6",
            "the shell couldn't run the entry point",
            "name a Python entry point NAME.py; give any other a #! line and permission to execute",
            wins_ties=True,
        ),
        Pattern(
            r"'NoneType' object has no attribute 'endswith'",
            "the job names no program to run",
            "give the estimator an entry_point, or set SAGEMAKER_PROGRAM in the image",
            context=r"_entry_point_type|sagemaker_(training|containers)",
        ),
        Pattern(
            r"Unsupported entry point type|not a gzip file",
            "the job's code can't be used as it was given",
            "give source_dir as a folder, or a .tar.gz with the script at its top",
            context=r"download_and_extract|entry point",
        ),
        Pattern(
            r"(exit ?code|return ?code)\W{1,4}12[67]\b",
            "the shell couldn't find or run a command",
            strength=SYMPTOM,
        ),
    ],
)
