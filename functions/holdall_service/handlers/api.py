"""The API function. The long-polls have their own, and are here so that the reference lists them."""

from holdall_service.api.routes import (
    archives,
    events,
    files,
    messages,
    reference,
    sessions,
    uploads,
    workbench,
    workspaces,
)
from holdall_service.handlers.http import serving

ROUTERS = [
    each.router
    for each in (sessions, uploads, files, workspaces, messages, events, archives, reference, workbench)
]

handler = serving(*ROUTERS)
