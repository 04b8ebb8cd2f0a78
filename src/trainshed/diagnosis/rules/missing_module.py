from trainshed.core.evidence import Evidence
from trainshed.core.findings import Cause, Finding
from trainshed.diagnosis.fixes import fix_for, requirements_fix
from trainshed.diagnosis.helpers import amended
from trainshed.diagnosis.rule import LIKELY, Groups, Pattern, Rule

_PACKAGES = {
    "cv2": "opencv-python-headless",
    "sklearn": "scikit-learn",
    "PIL": "pillow",
    "yaml": "pyyaml",
    "skimage": "scikit-image",
    "bs4": "beautifulsoup4",
    "dotenv": "python-dotenv",
    "imblearn": "imbalanced-learn",
}
# AWS's images have these, and our rebuilds of them don't.
_LEFT_OUT = ("horovod", "apex", "smppy", "smprof")


def _by_name(finding: Finding, evidence: Evidence, groups: Groups) -> Finding:
    """Names the package to install, and marks a module that only AWS's images have."""
    module = (groups.get("module") or "").partition(".")[0]
    if evidence.local and module in _LEFT_OUT:
        guard = f"guard the import of {module}, or add it to"
        fix = fix_for(evidence, f"{guard} requirements.txt", requirements_fix(f"{guard} the image"))
        return amended(
            finding, "AWS's images may have it; trainshed's don't", fix=fix, only_here=True
        )
    if groups.get("part"):
        return amended(finding, only_here=True)
    if module in _PACKAGES:
        package = _PACKAGES[module]
        usual = f"add {package} to requirements.txt in source_dir"
        return amended(
            finding, fix=fix_for(evidence, usual, requirements_fix(f"add {package} to the image"))
        )
    return finding


RULE = Rule(
    Cause.MISSING_MODULE,
    meaning="An import isn't installed, or wasn't shipped with the code.",
    fix="add the package to requirements.txt in source_dir",
    variants=requirements_fix("add the package to the image"),
    refine=_by_name,
    keywords=r"\binstall(ed)?\b|not importable|(failed|unable) to import"
    r"|(package|module|library) .{0,40}not (found|available)|shared object",
    patterns=[
        Pattern(
            r"Neither conda nor mamba is installed",
            "the function's dependencies are a conda environment, and its image has no conda",
            "give dependencies as a requirements.txt, or name an image_uri that has conda",
        ),
        Pattern(
            r'\bStandIn\w+Error: "(?P<part>(?P<package>\w+)[^"]*)"',
            "{part} isn't in trainshed's stand-in for {package}",
            "do without it, or add the real {package} to requirements.txt in source_dir",
            variants=requirements_fix(),
            wins_ties=True,
        ),
        Pattern(
            r"No module named '?(?P<module>[\w.]+)",
            "there is no module named {module}",
            "if it is a package, add it to requirements.txt in source_dir\n"
            "if it is your own code, put it in source_dir or dependencies",
            variants=requirements_fix("add it to the image"),
        ),
        Pattern(
            r"requires the (?P<package>\S+) library but it was not found"
            r"|Missing optional dependency '?(?P<other>\w+)",
            "{package}{other} isn't installed",
        ),
        Pattern(
            r"PackageNotFoundError|DistributionNotFound|No package metadata was found"
            r"|Unable to find a usable engine|need to have \S+ installed"
            r"|requires the following packages that were not found"
            r"|you need to install the following|attempted relative import",
            "a package that the code needs isn't there",
            raised_only=True,
        ),
        Pattern(
            r"(ImportError|OSError): (?P<library>lib(?!cu|nv|nccl|torch"
            r"|c10)[\w.+-]+): cannot open shared object",
            "the system library {library} is missing",
            "use a build of the package that doesn't need it, such as opencv-python-headless, or "
            "add it to the image",
        ),
        Pattern(
            r"^(ImportError|ModuleNotFoundError)|pip install \S|is not installed|Please install",
            "something that the code needs isn't installed",
            strength=LIKELY,
            raised_only=True,
        ),
        Pattern(
            r"LookupError.*Resource .* not found|Can't find model '\w+_\w+_\w+"
            r"|(?P<program>[\w-]+): command not found",
            "a program or data package isn't installed ({program})",
            "install it at the start of the script, or add it to the image",
            strength=LIKELY,
        ),
    ],
)
