"""A point in a session's history, as callers name it."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt

from holdall_service.protocol.names import printable

MESSAGE = "message/"
_NAME_BYTES = 128
_NUMBER = re.compile("-?[0-9]{1,18}")


def _checkpoint_name(name: str) -> str:
    if printable(name) != name or "/" in name or "\\" in name or len(name.encode()) > _NAME_BYTES:
        raise ValueError(f"a checkpoint's name is one line of up to {_NAME_BYTES} bytes, with no slash")
    # A number would be taken for a sequence, and dots for a step in a URL.
    if _NUMBER.fullmatch(name) or not name.strip(". "):
        raise ValueError("a checkpoint's name cannot be empty, a number, or only dots")
    return name


CheckpointName = Annotated[str, AfterValidator(_checkpoint_name)]
Point = Annotated[
    Annotated[StrictInt, Field(ge=0)]
    | Annotated[str, Field(pattern=f"^{MESSAGE}[0-9a-f]{{32}}$")]
    | CheckpointName,
    BeforeValidator(
        lambda given: int(given) if isinstance(given, str) and _NUMBER.fullmatch(given) else given
    ),
    Field(
        description="The moment just after an event: its sequence, a checkpoint's name, or `message/<id>`."
    ),
]
