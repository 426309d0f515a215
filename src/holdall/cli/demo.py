"""`holdall dev --demo`: the example agent, serving every open session of the local tenant."""

import runpy
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from holdall import Conflict, Holdall, HoldallError, NotFound, Session
from holdall_service.protocol.names import printable

_POLL_SECONDS = 1
_RESTART_SECONDS = 10
_FIRST_SESSION = "playground"


def agent_path() -> Path:
    """A wheel carries it beside this file, and a checkout has it among its examples."""
    packaged = Path(__file__).with_name("example_agent.py")
    return packaged if packaged.exists() else Path(__file__).parents[3] / "examples" / "agent.py"


class Demo:
    """A context manager. Each session's agent has a thread, and a folder that goes when it ends."""

    def __init__(self, url: str, token: str) -> None:
        self._serve: Callable[[Session, Path], None] = runpy.run_path(str(agent_path()))["serve"]
        self._client = Holdall(url, token)
        self._stopping = threading.Event()
        self._agents: dict[str, threading.Thread] = {}
        self._watcher = threading.Thread(target=self._watch, name="demo", daemon=True)

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        # This ends the call that each thread is waiting in.
        self._client.close()
        self._watcher.join()
        for agent in self._agents.values():
            agent.join()

    def open_session(self) -> str:
        """The id of a session to show first. It makes one if none is open."""
        for session_id in self._open_sessions():
            return session_id
        try:
            return self._client.create_session(_FIRST_SESSION).id
        except Conflict:
            return self._client.create_session().id

    def _open_sessions(self) -> list[str]:
        return [each.session_id for each in self._client.sessions() if each.state == "open"]

    def _watch(self) -> None:
        while not self._stopping.is_set():
            self._agents = {each: agent for each, agent in self._agents.items() if agent.is_alive()}
            try:
                for session_id in set(self._open_sessions()) - self._agents.keys():
                    agent = threading.Thread(target=self._run_agent, args=[session_id], daemon=True)
                    self._agents[session_id] = agent
                    agent.start()
            except (HoldallError, RuntimeError) as error:
                self._report("could not list the sessions", error)
            self._stopping.wait(_POLL_SECONDS)

    def _run_agent(self, session_id: str) -> None:
        try:
            with TemporaryDirectory(prefix="holdall-demo-") as folder:
                self._serve(self._client.session(session_id), Path(folder))
        except NotFound:
            pass  # The session was deleted.
        except Exception as error:
            self._report(f"stopped in session {session_id}", error)

    def _report(self, what: str, error: Exception) -> None:
        if not self._stopping.is_set():
            print(f"The example agent {what}: {printable(str(error))}", file=sys.stderr)
            self._stopping.wait(_RESTART_SECONDS)
