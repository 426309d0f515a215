"""Choosing files by type, extension and size: the same on the server and on a socket's client."""

from collections.abc import Iterable

from holdall_service.protocol.events import ArtifactEvent


class FileFilter:
    """A file must pass each test that is given. An empty list tests nothing."""

    def __init__(
        self,
        *,
        include_mime: Iterable[str] = (),
        include_ext: Iterable[str] = (),
        max_size: int | None = None,
    ) -> None:
        self._type_prefixes = tuple(prefix.lower().partition("*")[0] for prefix in include_mime)
        self._suffixes = tuple("." + extension.lower().lstrip(".") for extension in include_ext)
        self._max_size = max_size

    def shows(self, event: ArtifactEvent) -> bool:
        """A purge passes every filter: it has no type or size, and any reader may be showing the file."""
        if event.purged and event.change_type == "deleted":
            return True
        return self.accepts(name=event.relative_path, mime_type=event.mime_type, size=event.size)

    def accepts(self, *, name: str, mime_type: str, size: int) -> bool:
        return (
            (not self._type_prefixes or mime_type.startswith(self._type_prefixes))
            and (not self._suffixes or name.lower().endswith(self._suffixes))
            and (self._max_size is None or size <= self._max_size)
        )
