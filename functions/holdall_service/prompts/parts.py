"""What an attachment can become besides a path."""

from typing import NamedTuple

# In place of a media type, it marks bytes that are the reason why a file is `Unusable`.
UNUSABLE = "unusable"
# An image can always be made to fit this many bytes of base64.
LEAST_IMAGE_BYTES = 4_000


class Inline(NamedTuple):
    mime_type: str
    data: bytes
    note: str = ""
    """How what is shown differs from the file, as sentences for the model to read."""

    @property
    def encoded_size(self) -> int:
        return encoded_size(len(self.data))


class Linked(NamedTuple):
    """Bytes that have not been read: `size` of them, from `offset` in a stored object."""

    mime_type: str
    key: str
    offset: int
    size: int
    note: str = ""

    @property
    def encoded_size(self) -> int:
        return encoded_size(self.size)


# A whole file, or one slice or page of an image. The first piece of a file has its note.
Piece = Inline | Linked


class Unusable(Exception):
    """An attachment cannot go inline. The message is the reason, worded for the model to read."""


def encoded_size(size: int) -> int:
    return (size + 2) // 3 * 4
