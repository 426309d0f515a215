"""The API function. It includes the long-poll routes too, so that the API reference lists them."""

from holdall_service.api.topics import topics_for
from holdall_service.handlers.http import serving

handler = serving(topics_for)
