"""The format of an encrypted object's file.

It is the file's own key, encrypted with a KMS key, and then the content in segments of 1 MiB. Each
is a Cobblestone-256 message (c2sp.org/chunked-encryption), so a range needs only its own segments.
The contexts bind the key to the file's name, and a segment to its place and to being the last.
"""

import io
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

from trainshed.core.errors import UserError
from trainshed.core.findings import Cause

SEGMENT_BYTES = 1 << 20
KEY_BYTES = 32


class Tampered(UserError):
    pass


def new_key() -> bytes:
    return Cobblestone256Encryptor.generate_key()


def encrypt(key: bytes, context: str, content: bytes) -> bytes:
    encryptor = Cobblestone256Encryptor(key, context.encode())
    return encryptor.update(content) + encryptor.finalize()


def decrypt(key: bytes, context: str, message: bytes) -> bytes | None:
    """Decrypts a message. Returns None if it was changed, or if the key or context is wrong."""
    decryptor = Cobblestone256Decryptor(key, context.encode())
    try:
        return decryptor.update(message) + decryptor.finalize()
    except InvalidTag:
        return None


def encrypt_blocks(kms_key: bytes, name: str, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yields the encrypted file for `blocks`: a new key, encrypted, and then the segments."""
    key = new_key()
    held = bytearray()
    number = 0
    yield encrypt(kms_key, name, key)
    for block in blocks:
        held += block
        while len(held) > SEGMENT_BYTES:
            yield encrypt(key, _segment_context(number, last=False), bytes(held[:SEGMENT_BYTES]))
            del held[:SEGMENT_BYTES]
            number += 1
    yield encrypt(key, _segment_context(number, last=True), bytes(held))


class EncryptedFile(io.RawIOBase):
    """Decrypts an object's file as it is read. Raises Tampered on reaching a changed part."""

    def __init__(self, file: BinaryIO, kms_key: bytes, name: str, size: int, uri: str) -> None:
        self._file = file
        self._size = size
        self.name = uri
        self._position = 0
        self._segment = -1, b""
        self._key = self._decrypted(kms_key, name, file.read(_encrypted_size(KEY_BYTES)))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        done = 0
        while done < len(view) and self._position < self._size:
            number, start = divmod(self._position, SEGMENT_BYTES)
            piece = self._content(number)[start : start + len(view) - done]
            view[done : done + len(piece)] = piece
            done += len(piece)
            self._position += len(piece)
        return done

    def close(self) -> None:
        self._file.close()
        super().close()

    def _content(self, number: int) -> bytes:
        """Returns a segment's plain content. The last one read is cached."""
        if self._segment[0] != number:
            left = self._size - number * SEGMENT_BYTES
            self._file.seek(_encrypted_size(KEY_BYTES) + number * _encrypted_size(SEGMENT_BYTES))
            # For the last segment, read a byte more, so that anything appended is noticed.
            message = self._file.read(_encrypted_size(SEGMENT_BYTES) + (left <= SEGMENT_BYTES))
            place = _segment_context(number, last=left <= SEGMENT_BYTES)
            self._segment = number, self._decrypted(self._key, place, message)
            if len(self._segment[1]) != min(left, SEGMENT_BYTES):
                raise self._tampered()
        return self._segment[1]

    def _decrypted(self, key: bytes, context: str, message: bytes) -> bytes:
        content = decrypt(key, context, message)
        if content is None:
            raise self._tampered()
        return content

    def _tampered(self) -> Tampered:
        return Tampered(
            f"{self.name} fails its integrity check: its encrypted file has been tampered with or "
            "damaged",
            fix="Upload it again, or restore it from a backup.",
            cause=Cause.BAD_DATA,
        )


def _segment_context(number: int, last: bool) -> str:
    return f"segment {number}{', the last' if last else ''}"


def _encrypted_size(size: int) -> int:
    """Returns the encrypted size of `size` bytes.

    Encryption adds a salt and a commitment, then a tag for each whole 16 KiB and one for the rest.
    """
    return 56 + size + 16 * (size // 16384 + 1)
