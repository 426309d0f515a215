"""Which workspace a folder last pulled, and up to which cursor.

The state says so too, but its name comes from the service and it is slow to load. With this small copy, the
request and the loading can begin together. It is only a guess, to be checked against both.
"""

from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import StringConstraints, TypeAdapter, ValidationError
from pydantic_core import to_json

from holdall._errors import local_file
from holdall._locks import open_scratch
from holdall_service.protocol.paths import STATE_FOLDER

_PATH = Path(STATE_FOLDER, "last-pull.json")


class LastPull(NamedTuple):
    route: str
    workspace_id: Annotated[str, StringConstraints(pattern="^[0-9a-f]{32}$")]
    cursor: int


_FORM = TypeAdapter(LastPull)


def read(folder: Path, route: str) -> LastPull | None:
    with local_file("read", folder / _PATH), open_scratch(folder / _PATH) as file:
        try:
            last = _FORM.validate_json(file.read())
        except ValidationError:
            return None
    return last if last.route == route else None


def write(folder: Path, last: LastPull) -> None:
    with local_file("write", folder / _PATH), open_scratch(folder / _PATH) as file:
        file.truncate(file.write(to_json(last)))
