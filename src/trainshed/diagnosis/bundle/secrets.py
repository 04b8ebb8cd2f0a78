"""Finds what identifies or authenticates someone: by its form, or by the name that it is given."""

import re
from collections.abc import Iterator
from typing import Any

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.plugins.base import RegexBasedDetector

SECRET = "secret"
ACCOUNT = "account"
_BUCKET = r"([a-z0-9][a-z0-9._-]{1,61}[a-z0-9])"
_MIXED = r"(?=[\w/+-]{0,60}[a-z])(?=[\w/+-]{0,60}[A-Z])(?=[\w/+-]{0,60}\d)"
# In order: where one value is of two kinds, the first names it. The group is the value.
_FORMS = {
    SECRET: [
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[\s\S]{0,8000}?(?:-----END [A-Z ]{0,30}KEY-----|\Z))",
        r"\b((?:hf_|api_org_|sk-|github_pat_|AIza)(?=[\w-]{0,40}[A-Z0-9])[\w-]{20,200})",
        r"\b(SHED[A-Z2-7]{16})",
        r"(?i:\b(?:Bearer|Basic|Token)) +(?![a-z]+\b)([\w.~+/=-]{12,2000})",
        r"://[^/\s:@]{0,100}:(?!\d+/)([^\s\"']{1,500})@",
        r"\s(?:-u|--user) +[\w.-]{1,64}:(\S{1,200})",
        r"(?<![\w/-])((?=[0-9]*[a-f])[0-9a-f]{32,128})(?![\w/])",
        rf"(?<![\w/+.-]){_MIXED}([A-Za-z0-9][A-Za-z0-9/+]{{39}})(?![\w/+.-])",
    ],
    "email": [
        r"(?<![\w.+/-])([\w.+-]{1,64}@(?:[A-Za-z0-9-]{1,63}\.){1,5}[A-Za-z]{2,20})\b(?![/:])"
    ],
    "bucket": [
        rf"(?:\bs3[an]?://|arn:[\w-]+:s3:::|//s3[\w.-]{{0,40}}\.amazonaws\.com/){_BUCKET}",
        rf"(?:https?://|host=')(?!s3\.){_BUCKET}\.s3[.-]",
        rf"(?i:\bbucket) ['\"]?(?=[a-z0-9]*[.-][a-z0-9]){_BUCKET}",
    ],
    "role": [
        r":(?:assumed-)?role/(?:service-role/)?([\w+=.@/-]{1,200}\w)",
    ],
    "user": [
        r"(?:/home/|/Users/|[Cc]:\\+Users\\+|:user/|:user-profile/[\w-]{1,40}/)([\w.+=-]{1,64})",
        r"://([^/\s:@]{1,100})(?::\S{0,500})?@",
        r"logged in as: ([\w.-]{2,64})",
    ],
    ACCOUNT: [r"(?<![0-9a-f.])(\d{12}|\d{4}-\d{4}-\d{4})(?![0-9a-f]|[.-]\d{4}\b|\.\d)"],
    "resource": [r"\b((?:subnet|sg|vpc|vpce|fs)-[0-9a-f]{8,17})\b", r":key/([0-9a-f-]{36})"],
}
# A name, and what may stand between it and its value.
_NAMED = re.compile(
    r"""(?<![\w.-])(--)?([A-Za-z][\w.-]{1,60})(?:\\*["'])?"""
    r"""(?(1)(?:=|,? (?!-))|(?: ?[=:] ?| {2,40}| \.{3,80} ))\[?((?:\\*["'])*)"""
)
_QUOTED = re.compile(r"""[^"'\\\n]{1,4000}""")
_BARE = re.compile(r"""[^\s"']{1,4000}""")
_NAMES = {
    "password": r"[a-z]*pass(word|wd|phrase)|(ssh|db)?pass|pw|(?<!^old)pwd",
    SECRET: r"(?<!pad_)(?<!eos_)(?<!bos_)(?<!unk_)(?<!sep_)(?<!cls_)(?<!mask_)token|secrets?"
    r"|(api|access|secret|private|auth)_?keys?(_id)?|credentials?|signature",
    "key": r"keys?|sig|auth",
    "bucket": r"bucket(_?name)?",
    "role": r"role_?name|(execution|iam)_?role",
    "user": r"user_?name|logname|^user",
}
_NAME_KINDS = {
    kind: re.compile(rf"(?:^|_)(?:{names})(?:_?\d+)?$") for kind, names in _NAMES.items()
}


def private_values(text: str) -> Iterator[tuple[str, str]]:
    """Yields the kind and the value of each private value in a text."""
    for kind, patterns in _FORMS.items():
        for value in (value for pattern in patterns for value in re.findall(pattern, text)):
            # A role's ARN may go on to name a session, which is often a person.
            yield from ((kind, part) for part in (value.split("/") if kind == "role" else [value]))
    for named in _NAMED.finditer(text):
        if _name_kind(named[2]) and (
            value := (_QUOTED if named[3] else _BARE).match(text, named.end())
        ):
            in_url = text[named.start() - 1] in "?&"
            yield from named_value(
                named[2], value[0].partition("&")[0] if in_url else value[0].rstrip(",)]}")
            )
    yield from _by_detectors(text)


def named_value(name: str, value: str) -> Iterator[tuple[str, str]]:
    """Yields the value with its kind, if its name says that it is private."""
    kind = _name_kind(name)
    number = re.fullmatch(r"[-\d.e]{1,9}", value)
    place = value.startswith(("/", "s3://", "arn:"))
    if kind == "password" and not name.lower().endswith("pwd"):  # only that may be a folder
        place = False
    if kind == "password" and len(value) > 3 and not place and not (number and "." in value):
        yield SECRET, value
    elif kind == "key":  # far more often a dictionary's or an object's
        if re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w%+=-]{8,}", value):
            yield SECRET, value
    elif kind and kind != "password" and len(value) > 3 and not (number or place):
        yield kind, value


def _name_kind(name: str) -> str | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()
    return next((kind for kind, pattern in _NAME_KINDS.items() if pattern.search(words)), None)


def _by_detectors(text: str) -> Iterator[tuple[str, str]]:
    """Yields the secrets that the patterns of detect-secrets find.

    Its detectors themselves aren't run: to verify a secret, they would send it to its service.
    """
    lines = [line[:3000] for line in dict.fromkeys(text.split("\n"))]
    detectors: dict[str, Any] = get_mapping_from_secret_type_to_class()
    for name, kind in detectors.items():
        if issubclass(kind, RegexBasedDetector) and "Public IP" not in name:
            for pattern in kind().denylist:
                for match in (match for line in lines for match in pattern.finditer(line)):
                    # Some patterns capture the secret, and others only its prefix.
                    longest = max(filter(None, match.groups()), key=len, default="")
                    secret = longest if len(longest) > len(match[0]) / 3 else match[0]
                    yield SECRET, secret.strip(" \"'=:")
