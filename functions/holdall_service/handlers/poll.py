"""The long-poll function."""

from holdall_service.api.routes import events
from holdall_service.handlers.http import serving

handler = serving(events.router)
