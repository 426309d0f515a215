"""Web origins, spelled as browsers send them, since any other spelling would never match."""

import re

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def origins_in(given: str) -> list[str]:
    """Splits the text at commas and spaces. Raises `ValueError` for what is neither an origin nor `*`."""
    origins = []
    for origin in given.lower().replace(",", " ").split():
        if found := _ORIGIN.fullmatch(origin):
            scheme, host, port = found.groups("")
            origin = f"{scheme}://{host}{'' if port == _DEFAULT_PORTS.get(scheme) else port}"
        elif origin != "*":
            raise ValueError(
                f"{origin!r} is not an origin. Write it like https://app.example.com, with no path or *."
            )
        origins.append(origin)
    return list(dict.fromkeys(origins))
