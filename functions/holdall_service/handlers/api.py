"""The API function. The long-polls have their own, and are here so that the reference lists them."""

from holdall_service.api.routes import archives, events, files, reference, sessions, uploads, workspaces
from holdall_service.handlers.http import serving

ROUTERS = [each.router for each in (sessions, uploads, files, workspaces, events, archives, reference)]

handler = serving(*ROUTERS)
