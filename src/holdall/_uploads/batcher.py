"""Joining uploads that separate calls start at one moment. A session commits one request at a time."""

import asyncio
from collections.abc import Awaitable, Callable

from holdall._errors import HoldallError, InvalidRequest
from holdall._tasks import until
from holdall._uploads.transfer import Transfer
from holdall_service.protocol.errors import Code

_Step = Callable[[list[Transfer]], Awaitable[None]]

_GATHER_SECONDS = 0.005
_LONGEST_GATHERING = 10
# Calls pile up behind a batch that is on its way, unless it is a slow one.
_BEHIND_ANOTHER_SECONDS = 0.3
_LAST_STEPS_SECONDS = 1


class Batcher:
    """`send` gives each transfer its outcome, or raises for those that have none."""

    def __init__(self, *, send: _Step, abandon: _Step) -> None:
        self._send = send
        self._abandon = abandon
        self._open: tuple[list[Transfer], asyncio.Task[None]] | None = None
        self._last: asyncio.Task[None] | None = None

    async def send(self, transfer: Transfer) -> None:
        """Returns once the transfer has its outcome. No other call's fault or cancellation fails it."""
        if self._open is None:
            transfers: list[Transfer] = []
            self._last = asyncio.create_task(self._send_soon(transfers, after=self._last))
            self._open = transfers, self._last
        transfers, task = self._open
        transfers.append(transfer)
        transfer.fails_alone = True
        try:
            await until(transfer.ended, asyncio.shield(task))
        except asyncio.CancelledError:
            transfer.end(HoldallError("The upload was cancelled.", code=Code.UPLOAD_CANCELLED.value))
            await self._abandon([transfer])
            raise
        finally:
            # The last caller to leave takes the task with it.
            if all(each.outcome for each in transfers):
                self._close(transfers)
                await asyncio.wait([task], timeout=_LAST_STEPS_SECONDS)
                task.cancel()
                await asyncio.wait([task])

    def _close(self, transfers: list[Transfer]) -> None:
        if self._open and self._open[0] is transfers:
            self._open = None

    async def _send_soon(self, transfers: list[Transfer], *, after: asyncio.Task[None] | None) -> None:
        if after and not after.done():
            await asyncio.wait([after], timeout=_BEHIND_ANOTHER_SECONDS)
        for _ in range(_LONGEST_GATHERING):
            gathered = len(transfers)
            await asyncio.sleep(_GATHER_SECONDS)
            if len(transfers) == gathered:
                break
        self._close(transfers)
        await self._send_apart_if_refused(transfers)
        # A caller may have left while its upload was being begun.
        await self._abandon(transfers)

    async def _send_apart_if_refused(self, transfers: list[Transfer]) -> None:
        """The service refuses a request whole, so it is halved until the file at fault stands alone."""
        try:
            await self._send([each for each in transfers if not each.outcome])
        except HoldallError as error:
            if isinstance(error, InvalidRequest) and len(transfers) > 1:
                unbegun = [each for each in transfers if not (each.outcome or each.upload)]
                await self._send_apart_if_refused(unbegun[: len(unbegun) // 2])
                await self._send_apart_if_refused(unbegun[len(unbegun) // 2 :])
            for transfer in transfers:
                transfer.end(error)
