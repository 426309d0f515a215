"""The long-poll function."""

from holdall_service.handlers.http import serving

handler = serving(lambda _: ("events",))
