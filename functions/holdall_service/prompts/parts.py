"""What an attachment can become besides a path."""

from typing import NamedTuple


class Inline(NamedTuple):
    mime_type: str
    data: bytes

    @property
    def encoded_size(self) -> int:
        return encoded_size(len(self.data))


class Unusable(Exception):
    """Its text is the reason, as a model reads it."""


def encoded_size(size: int) -> int:
    return (size + 2) // 3 * 4
