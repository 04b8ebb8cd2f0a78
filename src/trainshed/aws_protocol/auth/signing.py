"""Implements Signature Version 4, with the standard library only: every command imports it."""

import hashlib
import hmac
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from urllib.parse import parse_qsl, quote

ALGORITHM = "AWS4-HMAC-SHA256"
TIME_FORMAT = "%Y%m%dT%H%M%SZ"


class Signer:
    """Signs for one key, moment, region and service."""

    def __init__(self, secret_key: str, timestamp: str, region: str, service: str) -> None:
        self._timestamp = timestamp
        self.scope = f"{timestamp[:8]}/{region}/{service}/aws4_request"
        self._key = _signing_key(secret_key, self.scope)

    def sign(self, algorithm: str, *lines: str) -> str:
        text = "\n".join((algorithm, self._timestamp, self.scope, *lines))
        return hmac.digest(self._key, to_bytes(text), "sha256").hex()

    def sign_request(
        self,
        method: str,
        canonical_path: str,
        query: Iterable[tuple[str, str]],
        headers: Mapping[str, str],
        payload_hash: str,
    ) -> str:
        """Returns a request's signature. `headers` are the signed ones, with lower-case names."""
        names = sorted(headers)
        pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in query)
        lines = (
            method,
            canonical_path,
            "&".join(f"{name}={value}" for name, value in pairs),
            "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names),
            ";".join(names),
            payload_hash,
        )
        return self.sign(ALGORITHM, sha256_hex(to_bytes("\n".join(lines))))


@lru_cache(256)
def _signing_key(secret_key: str, scope: str) -> bytes:
    key = to_bytes(f"AWS4{secret_key}")
    for part in scope.split("/"):
        key = hmac.digest(key, to_bytes(part), "sha256")
    return key


def sign_headers(
    method: str,
    path: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    access_key: str,
    secret_key: str,
    region: str,
    service: str,
) -> dict[str, str]:
    """Signs a request, and returns all the headers to send.

    `path` is as on the request line, and `headers` includes the host.
    """
    timestamp = time.strftime(TIME_FORMAT, time.gmtime())
    signed = {name.lower(): value for name, value in headers.items()} | {"x-amz-date": timestamp}
    path, _, query = path.partition("?")
    payload_hash = sha256_hex(body)
    if service == "s3":
        payload_hash = signed.setdefault("x-amz-content-sha256", payload_hash)
    else:
        path = quote(path)  # every service but S3 signs the path encoded twice
    signer = Signer(secret_key, timestamp, region, service)
    pairs = parse_qsl(query, keep_blank_values=True)
    signature = signer.sign_request(method, path, pairs, signed, payload_hash)
    authorization = (
        f"{ALGORITHM} Credential={access_key}/{signer.scope}, "
        f"SignedHeaders={';'.join(sorted(signed))}, Signature={signature}"
    )
    return signed | {"authorization": authorization}


def same_signature(expected: str, given: str) -> bool:
    return hmac.compare_digest(to_bytes(expected), to_bytes(given))


def sha256_hex(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def to_bytes(text: str) -> bytes:
    """Returns the bytes that were on the wire, even where they weren't UTF-8."""
    return text.encode("utf-8", "surrogateescape")
