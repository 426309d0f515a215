"""Joining uploads that separate calls start at one moment. A session commits one request at a time."""

import asyncio
from collections.abc import Awaitable, Callable

from holdall._errors import HoldallError, InvalidRequest
from holdall._tasks import until
from holdall._uploads.transfer import Transfer
from holdall_service.protocol.errors import Code

_Step = Callable[[list[Transfer]], Awaitable[None]]

_GATHER_SECONDS = 0.005
_MOST_GATHER_ROUNDS = 10
# A batch collects calls while the previous one is in flight, but no longer than this.
_WAIT_FOR_PREVIOUS_SECONDS = 0.3
_CLEANUP_SECONDS = 1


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
            # The last caller to finish stops the batch's task.
            if all(each.outcome for each in transfers):
                self._close(transfers)
                await asyncio.wait([task], timeout=_CLEANUP_SECONDS)
                task.cancel()
                await asyncio.wait([task])

    def _close(self, transfers: list[Transfer]) -> None:
        if self._open and self._open[0] is transfers:
            self._open = None

    async def _send_soon(self, transfers: list[Transfer], *, after: asyncio.Task[None] | None) -> None:
        if after and not after.done():
            await asyncio.wait([after], timeout=_WAIT_FOR_PREVIOUS_SECONDS)
        for _ in range(_MOST_GATHER_ROUNDS):
            gathered = len(transfers)
            await asyncio.sleep(_GATHER_SECONDS)
            if len(transfers) == gathered:
                break
        self._close(transfers)
        await self._send_without_refused(transfers)
        # A call may have been cancelled while its upload was being begun.
        await self._abandon(transfers)

    async def _send_without_refused(self, transfers: list[Transfer], *, is_resend: bool = False) -> None:
        """The service refuses a request whole, so the file that it names fails and the rest are resent."""
        sent = [each for each in transfers if not each.outcome]
        try:
            await self._send(sent)
        except HoldallError as error:
            if isinstance(error, InvalidRequest) and len(sent) > 1:
                if named := next((each for each in sent if each.refusal is error), None):
                    named.end(error)
                rest = [each for each in sent if not (each.outcome or each.upload)]
                # Halving finds a file that was not named, and avoids quadratic traffic if many are bad.
                middle = len(rest) // 2 if is_resend or not named else 0
                for part in filter(None, (rest[:middle], rest[middle:])):
                    await self._send_without_refused(part, is_resend=True)
            for transfer in sent:
                transfer.end(error)
