"""Holdall's Python client: `Holdall`, or `AsyncHoldall` for asyncio."""

from importlib import import_module
from typing import TYPE_CHECKING

from holdall_service import __version__ as __version__

if TYPE_CHECKING:
    from holdall._public import *  # noqa: F403
else:
    # The command line imports this package, and its help should not wait for httpx and the models.
    def __getattr__(name):
        # `from holdall import cli` asks here before it looks for a submodule, and so do private modules.
        if name[0].isupper() or name == "__all__":
            public = import_module("holdall._public")
            if name == "__all__" or name in public.__all__:
                return getattr(public, name)
        raise AttributeError(f"module 'holdall' has no attribute {name!r}")

    def __dir__():
        return [*__getattr__("__all__"), "__version__"]
