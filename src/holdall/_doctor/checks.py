"""The checks. Each does what a browser or an agent would, in a session of its own."""

import asyncio
import hashlib
import io
import secrets
import zipfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress

import httpx
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import InvalidStatus, WebSocketException

from holdall._client import AsyncHoldall
from holdall._doctor import fixes
from holdall._errors import ConnectionFailed, Forbidden, HoldallError, NotFound, Unauthorized, Unavailable
from holdall._events import connecting
from holdall._http import refusal_in
from holdall._retries import PollingPace
from holdall_service.protocol import frames
from holdall_service.protocol.events import ArtifactEvent, EventPage
from holdall_service.protocol.uploads import BeginUploads, CompleteUploads, NewFile, Part, Uploads

_API_HEADERS = ("authorization", "content-type", "idempotency-key")


class Failed(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.fix = fix


class Checks:
    """Each public method returns what it saw, or raises `Failed`. No wait is longer than `seconds`."""

    def __init__(self, client: AsyncHoldall, *, origins: Sequence[str], seconds: float) -> None:
        self._client, self._api = client, client._api
        self._origins = origins
        self._seconds = seconds
        self._session = client.session(f"doctor-{secrets.token_hex(6)}")
        self._route = f"/api/sessions/{self._session.id}"
        self._content = secrets.token_bytes(4096)
        self.may_have_session = False

    async def api(self) -> str:
        async with self._step("The API", fixes.API):
            try:
                self._config = await self._client.config()
            except HoldallError as error:
                # A 401 or a server error comes from the service. Anything else suggests a wrong URL.
                if isinstance(error, Unauthorized | Unavailable) and not isinstance(error, ConnectionFailed):
                    raise
                raise Failed(error.detail, fixes.URL) from error
        return f"{self._client.url} runs Holdall {self._config.version}, and takes the token"

    async def session(self) -> str:
        async with self._step("Creating a session", fixes.TABLES):
            self.may_have_session = True
            try:
                # If this process is killed, the service closes the session and then deletes it.
                await self._client.create_session(self._session.id, idle_seconds=3600, retention_days=1)
            except (Forbidden, NotFound) as error:
                self.may_have_session = False
                raise Failed(error.detail, fixes.TOKEN) from error
        return f"created {self._session.id}"

    async def api_cors(self) -> str:
        token = await self._api.bearer.current()
        for origin in self._origins:
            async with self._step("A preflight", fixes.ORIGIN):
                for method in ("POST", "DELETE"):
                    await self._preflight(self._api.url + self._route, origin, method, _API_HEADERS)
                headers = {"Origin": origin, "Authorization": f"Bearer {token}"}
                _require_origin(await self._send("GET", self._api.url + self._route, headers), origin)
        return f"allows {', '.join(self._origins)}"

    async def upload(self) -> str:
        async with self._step("Beginning an upload", fixes.TABLES):
            file = NewFile(name="doctor.bin", size=len(self._content))
            begun = await self._api.post(f"{self._route}/uploads", Uploads, BeginUploads(files=[file]))
            [upload] = begun.uploads
        self._part: Part = upload.parts[0]
        async with self._bucket_step("The PUT"):
            await _accepted(await self._send("PUT", self._part.url, self._part.headers, self._content))
        async with self._step("Completing the upload", fixes.API):
            completion = CompleteUploads(upload_ids=[upload.upload_id])
            [upload] = (await self._api.post(f"{self._route}/uploads/complete", Uploads, completion)).uploads
        if not upload.attachment or upload.attachment.sha256 != hashlib.sha256(self._content).hexdigest():
            cause = (
                upload.error.detail if upload.error else "The bucket does not hold the bytes that were sent."
            )
            raise Failed(cause, fixes.BUCKET_REFUSES)
        self._file_id = upload.attachment.attachment_id
        return f"{len(self._content)} bytes went straight to the bucket, and were verified"

    async def download(self) -> str:
        async with self._bucket_step("The download"):
            await self._session.read(self._file_id)
        return "the same bytes came back"

    async def bucket_cors(self) -> str:
        # The workbench uploads from the API's own origin.
        own = str(httpx.URL(self._api.url).copy_with(raw_path=b"/")).rstrip("/")
        origins = list(dict.fromkeys([*self._origins, own]))
        async with self._step("A preflight", fixes.BUCKET_ORIGIN):
            for origin in origins:
                await self._preflight(self._part.url, origin, "PUT", [*map(str.lower, self._part.headers)])
            # After a redirect to another origin, a browser sends `Origin: null`.
            link = (await self._session.meta(self._file_id)).url
            _require_origin(await self._send("GET", link, {"Origin": "null"}), "null")
        return f"allows {', '.join(origins)}"

    async def poll(self) -> str:
        async with self._step("The long-poll", fixes.POLL):
            query = {"after": (await self._session.info()).last_sequence, "wait_seconds": 25}
            route = f"{self._route}/artifact-events"
            waiting = asyncio.ensure_future(self._api.get(route, EventPage[ArtifactEvent], query))
            try:
                file_id = await self._make_event()
                page = await waiting
            finally:
                waiting.cancel()
                await asyncio.gather(waiting, return_exceptions=True)
        if [event.attachment_id for event in page.events] != [file_id]:
            raise Failed("The long-poll did not return the new file's event.", fixes.POLL)
        return "a long-poll returned a new file's event"

    async def socket(self) -> str:
        query = {"token": await self._api.bearer.current(), "session_id": self._session.id}
        async with self._step("The handshake", fixes.SOCKET_HANDSHAKE):
            with _socket_errors():
                socket = await connecting(self._config.ws_url, query, open_timeout=None)
        try:
            # A ping makes the service send what it has missed, so the event must come after the last one.
            async with self._step("The ping", fixes.SOCKET_POSTING):
                with _socket_errors():
                    await socket.send(frames.Frame(type=frames.PING).model_dump_json())
                    await _frame(socket, frames.PONG)
            async with self._step("Making an event", fixes.API):
                await self._make_event()
            async with self._step("The live event", fixes.STREAM):
                with _socket_errors():
                    await _frame(socket, "artifact_created")
        finally:
            await socket.close()
        return "a ping was answered, and a new file's event was pushed"

    async def archive(self) -> str:
        async with self._step("Building the zip", fixes.WORKER):
            archive = await self._session.archive()
        async with self._bucket_step("Fetching the zip"):
            response = await _accepted(await self._send("GET", archive.url or "", {}))
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(response.content)) as opened:
            if self._content in map(opened.read, opened.namelist()):
                return "a worker built a zip that holds the file"
        raise Failed("The zip is damaged, or lacks the file.", fixes.WORKER)

    async def cleanup(self) -> str:
        async with self._step("Deleting the session", fixes.leftover(self._session.id)):
            try:
                await self._session.delete()
            except NotFound:
                return "there was nothing to remove"
        async with self._step("Erasing the session", f"{fixes.WORKER} The erasure goes on by itself."):
            pace = PollingPace()
            while (await self._session.erasure()).state == "erasing":
                await pace.pause()
        return f"{self._session.id} is deleted, and its files are gone"

    async def _make_event(self) -> str:
        return (await self._session.upload(self._content, name="again.bin")).attachment_id

    async def _send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> httpx.Response:
        async def pieces(whole: bytes) -> AsyncIterator[bytes]:
            yield whole

        length = {} if body is None else {"Content-Length": str(len(body))}
        content = None if body is None else pieces(body)
        async with self._api.link(method, url, headers={**headers, **length}, content=content) as response:
            await response.aread()
        return response

    async def _preflight(self, url: str, origin: str, method: str, headers: Sequence[str]) -> None:
        asking = {
            "Access-Control-Request-Method": method,
            "Access-Control-Request-Headers": ",".join(headers),
        }
        response = await self._send("OPTIONS", url, {"Origin": origin, **asking})
        if not response.is_success:
            raise HoldallError(f"A preflight from {origin} was answered with {response.status_code}.")
        _require_origin(response, origin)
        for kind, wanted in (("Methods", [method.lower()]), ("Headers", headers)):
            listed = (
                response.headers.get(f"Access-Control-Allow-{kind}", "").lower().replace(",", " ").split()
            )
            # A wildcard does not stand for Authorization.
            if missing := [
                each
                for each in wanted
                if each not in listed and (each == "authorization" or "*" not in listed)
            ]:
                raise HoldallError(f"A preflight from {origin} does not allow {', '.join(missing)}.")

    @asynccontextmanager
    async def _step(self, subject: str, fix: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._seconds):
                yield
        except TimeoutError:
            raise Failed(f"{subject} got no answer within {self._seconds:g} s.", fix) from None
        except HoldallError as error:
            raise Failed(error.detail, fixes.TOKEN if isinstance(error, Unauthorized) else fix) from error

    @asynccontextmanager
    async def _bucket_step(self, subject: str) -> AsyncIterator[None]:
        async with self._step(subject, fixes.BUCKET_UNREACHABLE):
            try:
                yield
            except (ConnectionFailed, Unauthorized):
                raise
            except HoldallError as error:
                raise Failed(error.detail, fixes.BUCKET_REFUSES) from error


async def _accepted(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise await refusal_in(response)
    return response


def _require_origin(response: httpx.Response, origin: str) -> None:
    """A browser also refuses the header if two layers have each set it."""
    allowed = response.headers.get("Access-Control-Allow-Origin")
    if allowed not in (origin, "*"):
        raise HoldallError(
            f"{response.request.method} from {origin} got Access-Control-Allow-Origin: {allowed or 'none'}."
        )


async def _frame(socket: ClientConnection, kind: str) -> None:
    while (frame := frames.Frame.model_validate_json(await socket.recv())).type != kind:
        if frame.type == frames.ERROR:
            raise HoldallError(f"The socket brought an error: {(frame.data or {}).get('message')}")


@contextmanager
def _socket_errors() -> Iterator[None]:
    try:
        yield
    except InvalidStatus as error:
        raise HoldallError(f"The handshake was answered with {error.response.status_code}.") from None
    except (OSError, ImportError, ValueError, WebSocketException) as error:
        # Only the kind of error: its text can quote the URL, which holds the token.
        raise HoldallError(f"The socket failed ({type(error).__name__}).") from None
