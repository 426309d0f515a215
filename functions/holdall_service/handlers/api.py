"""The API function. It has the long-polls too, so that the reference lists them."""

from holdall_service.api.topics import topics_for
from holdall_service.handlers.http import serving

handler = serving(topics_for)
