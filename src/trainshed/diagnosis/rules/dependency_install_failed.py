from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import LIKELY, SYMPTOM, Pattern, Rule

RULE = Rule(
    Cause.DEPENDENCY_INSTALL_FAILED,
    meaning="requirements.txt or setup.py couldn't be installed.",
    fix="run the same pip install on the image's Python version, and pin releases that have "
    "wheels for it",
    priority=1,
    keywords=r"\bpip\b|requirements|setup\.py|\bwheel|\bgcc\b|\bnvcc\b|\bninja\b|building extension"
    r"|apt-get|\bconda (install|env)",
    library_paths=r"setuptools/|cpp_extension",
    patterns=[
        Pattern(
            r"(No matching distribution found for"
            r"|Could not find a version that satisfies the requirement) (?P<name>[^\s\"]+)",
            "pip found no release of {name} for the image's Python",
            "check the name and version in requirements.txt; a newer release may need a newer "
            "py_version",
        ),
        Pattern(
            r"ResolutionImpossible|conflicting dependencies|resolution-too-deep"
            r"|requires a different Python",
            "the requirements contradict each other or the image",
            "loosen or remove the pins that pip names",
        ),
        Pattern(
            r"Failed (to build|building wheel for) (installable wheels.*\()?(?P<name>[\w.-]+)"
            r"|Could not build wheels|metadata-generation-failed|subprocess-exited-with-error"
            r"|Command errored out with exit status|egg_info\W+ (failed|did not)"
            r"|legacy-install-failure",
            "pip couldn't build a package from source ({name})",
            "pin a release that has a wheel for the image's Python",
        ),
        Pattern(
            r"Invalid requirement|Could not open requirements file|not a supported wheel"
            r"|is not installable|DO NOT MATCH THE HASHES|Could not install packages"
            r"|Cannot uninstall|not a valid editable|Cannot find command 'git'",
            "pip couldn't use requirements.txt",
            "correct the line that pip names; write the file by hand, not with pip freeze or conda",
        ),
        Pattern(
            r"",
            "pip crashed while installing the requirements",
            strength=LIKELY,
            within=r"/pip/_internal/",
        ),
        Pattern(
            r"Install(Module|Requirements)Error|-m'?,? '?pip'?,? '?install.*non-zero",
            "installing the job's requirements failed",
            strength=SYMPTOM,
        ),
    ],
)
