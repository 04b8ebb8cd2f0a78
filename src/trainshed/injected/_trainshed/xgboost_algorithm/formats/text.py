"""What CSV and libsvm files have in common."""

import codecs

from ..reporting import UserError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

_NOT_TEXT = {
    b"PAR1": ("Parquet", 'Set the channel\'s content_type to "application/x-parquet"'),
    b"\x0a\x23\xd7\xce": (
        "RecordIO",
        'Set the channel\'s content_type to "application/x-recordio-protobuf"',
    ),
    b"\x1f\x8b": ("compressed with gzip", "Upload it uncompressed"),
    b"PK\x03\x04": ("a zip archive or an Excel workbook", "Upload it as plain CSV"),
}


def open_text(path: str, source: str) -> "TextIO":
    """Opens a UTF-8 or UTF-16 file. Raises UserError if it is in a known binary format."""
    with open(path, "rb") as file:
        start = file.read(4)
    for signature, (kind, fix) in _NOT_TEXT.items():
        if start.startswith(signature):
            raise UserError(f"{source}: it is {kind}, not text", fix)
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Only numbers matter, so a header in another encoding does no harm.
    return open(path, encoding="utf-16" if wide else "utf-8-sig", errors="replace")
