"""Sends pyarrow's own S3 client to AWS_ENDPOINT_URL.

Older releases ignore that variable, and all of them ask AWS itself for a bucket's region. The
classes are compiled and can't be changed, so the module gets stand-ins for them.
"""

import os
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from .endpoint import is_aws


def adjust(module: Any) -> None:
    """Replaces pyarrow's file-system classes with ones that use our endpoint."""
    if not hasattr(module, "S3FileSystem"):  # a build without it
        return
    base, s3 = module.FileSystem, module.S3FileSystem

    def from_uri(uri: Any, **options: Any) -> Any:
        return base.from_uri(_redirected_uri(uri) if isinstance(uri, str) else uri, **options)

    def initialise(self: Any, *args: Any, **options: Any) -> None:
        s3.__init__(self, *args, **_redirected(options))

    module.FileSystem = _stand_in(base, from_uri=staticmethod(from_uri))
    module.S3FileSystem = _stand_in(s3, from_uri=staticmethod(from_uri), __init__=initialise)
    if hasattr(module, "resolve_s3_region"):
        resolve = module.resolve_s3_region
        module.resolve_s3_region = lambda bucket: _region() if _ours() else resolve(bucket)


def _stand_in(original: type, **members: Any) -> type:
    """Returns a subclass with these members, which `isinstance` takes for the original."""

    class Alike(type):
        """Makes instances of the original class count as instances of its replacement."""

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, original) if cls is made else cls in type(instance).__mro__

        def __subclasscheck__(cls, other: type) -> bool:
            return issubclass(other, original) if cls is made else cls in other.__mro__

    made = Alike(original.__name__, (original,), dict(members, __doc__=original.__doc__))
    return made


def _ours() -> "str | None":
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def _region() -> str:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"


def _redirected(options: "dict[str, Any]") -> "dict[str, Any]":
    """Returns S3 options that name our endpoint, unless they name a server other than AWS."""
    ours, named = _ours(), options.get("endpoint_override")
    if not ours or (named and not is_aws(named)):
        return options
    url, region = urlsplit(ours), options.get("region") or _region()
    return dict(options, endpoint_override=url.netloc, scheme=url.scheme, region=region)


def _redirected_uri(uri: str) -> str:
    """Returns the URI with our endpoint in its query, if it is an s3:// one."""
    if not uri.startswith("s3://"):
        return uri
    place, _, query = uri.partition("#")[0].partition("?")
    return f"{place}?{urlencode(_redirected(dict(parse_qsl(query))))}"
