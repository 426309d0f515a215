"""Peers that pack a folder into a few compressed objects: `tar | zstd`, and restic.

A save is checked against the source's hashes, unless its caller checks a later restore.
"""

import json
import secrets
import shlex
import tempfile
from pathlib import Path

from benchmarks.harness.files import hashes_in
from benchmarks.harness.results import require_same
from benchmarks.harness.rig import PACKED_BUCKET, Rig
from benchmarks.harness.runs import Run


class Tar:
    """One compressed stream, written again in full by every save."""

    label = "tar + zstd"

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._url = f"s3://{PACKED_BUCKET}/{secrets.token_hex(8)}.tar.zst"
        # The three programs of a pipeline start at the same time.
        self._start_up = rig.start_up_seconds(_shell("tar --version & zstd --version & s5cmd version; wait"))

    def save(self, folder: Path, *, check: bool = True) -> Run:
        pack = f"tar -C {shlex.quote(str(folder))} --exclude=./.holdall -c ."
        command = _shell(f"{pack} | zstd -T0 | s5cmd pipe {self._url}")
        run = self._rig.time_command(self.label, command, start_up=self._start_up)
        if not check:
            return run
        with tempfile.TemporaryDirectory(dir=self._rig.scratch) as copy:
            self._rig.execute(self._restoring(Path(copy)), shaped=False)
            require_same(hashes_in(Path(copy)), hashes_in(folder), where="tar's copy")
        return run

    def restore(self, target: Path) -> Run:
        target.mkdir()
        return self._rig.time_command(self.label, self._restoring(target), start_up=self._start_up)

    def _restoring(self, target: Path) -> list[str]:
        return _shell(f"s5cmd cat {self._url} | zstd -d | tar -C {shlex.quote(str(target))} -x")


class Restic:
    """A new repository. Later saves of a folder send only what changed."""

    label = "restic"

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._path = f"{PACKED_BUCKET}/{secrets.token_hex(8)}"
        rig.execute(self._command("init"), shaped=False)
        # Every command first derives the repository's key, which is slow on purpose. This one does no more.
        self._start_up = rig.start_up_seconds(self._command("cat", "config"))

    def save(self, folder: Path, *, check: bool = True) -> Run:
        command = self._command("backup", "--exclude=.holdall", str(folder))
        run = self._rig.time_command(self.label, command, start_up=self._start_up)
        if not check:
            return run
        with tempfile.TemporaryDirectory(dir=self._rig.scratch) as copy:
            self._rig.execute(self._restoring(folder, Path(copy)), shaped=False)
            require_same(hashes_in(Path(copy)), hashes_in(folder), where="restic's copy")
        return run

    def restore(self, folder: Path, target: Path) -> Run:
        return self._rig.time_command(self.label, self._restoring(folder, target), start_up=self._start_up)

    def undo(self, folder: Path) -> Run:
        """Restores the save before the last in place. Finding its id is not timed."""
        listing = self._rig.scratch / "snapshots.json"
        self._rig.execute(_shell(f"{self._command('snapshots', '--json')[-1]} > {listing}"), shaped=False)
        earlier = json.loads(listing.read_text())[-2]["id"]
        command = self._restoring(folder, folder, "--overwrite=if-changed", "--delete", snapshot=earlier)
        return self._rig.time_command(self.label, command, start_up=self._start_up)

    def _restoring(self, folder: Path, target: Path, *options: str, snapshot: str = "latest") -> list[str]:
        return self._command("restore", f"{snapshot}:{folder}", "--target", str(target), *options)

    def _command(self, *arguments: str) -> list[str]:
        repository = f'"s3:$S3_ENDPOINT_URL/{self._path}"'
        return _shell(f"restic --quiet -r {repository} -o s3.connections=16 {shlex.join(arguments)}")


def _shell(script: str) -> list[str]:
    return ["bash", "-o", "pipefail", "-c", script]
