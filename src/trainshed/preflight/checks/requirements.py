"""Requirements that pip will refuse."""

import re
from collections.abc import Iterator

from trainshed.model.findings import Cause, Finding
from trainshed.preflight.case import Case, failure
from trainshed.preflight.packages import parse_requirement
from trainshed.preflight.tracing.facts import Install, Site
from trainshed.runtimes.packages import package_for

CAUSE = Cause.DEPENDENCY_INSTALL_FAILED
# Names that people import, which aren't what they must install.
_NOT_PACKAGES = ("sklearn", "cv2", "pil", "yaml", "skimage")
_BUILT_IN = ("os", "sys", "json", "re", "math", "time", "random", "pickle", "glob", "csv", "io")


def check(case: Case) -> Iterator[Finding]:
    for install in case.trace.installs:
        for text in install.requirements:
            site, name = site_of(case, install, text), text.lower()
            if parse_requirement(text) is None and re.fullmatch(r"[\w.-]+ *=[ \w.=]+", text):
                fix = f"write it as {'=='.join(re.split(' *=+ *', text)[:2])}"
                summary = f"pip can't read the requirement {text}"
                yield from failure(site, CAUSE, summary, fix, raises=("CalledProcessError",))
            elif name in _NOT_PACKAGES or name in _BUILT_IN:
                fix = "remove it" if name in _BUILT_IN else f"ask for {package_for(name)} instead"
                summary = f"{text} is the name of a module, and not of a package that pip installs"
                yield from failure(
                    site, CAUSE, summary, fix, raises=("CalledProcessError",), certain=False
                )


def site_of(case: Case, install: Install, requirement: str) -> Site:
    """Its own line, if it is in the file that the job installs first."""
    site, code = install.site, case.prospect.code
    content = code.read(site.file) if code and site.line is None else None
    lines = (content or b"").decode("utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(lines, start=1):
        if line.strip().startswith(requirement):
            return Site(site.file, number, line.strip()[:200], site.sure)
    return site
