"""Running the checks in order, past any failure that leaves the others possible."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from pydantic import BaseModel

from holdall._client import AsyncHoldall
from holdall._doctor.checks import Checks, Failed
from holdall._retries import Retries

# Few retries, since more would hide the faults that the operator wants to see.
_IMPATIENT = Retries(attempts=3)


class Finding(BaseModel):
    check: str
    state: Literal["ok", "failed", "skipped"]
    detail: str
    fix: str | None = None


async def examine(*, origins: Sequence[str], seconds: float, report: Callable[[Finding], object]) -> None:
    """Reports each finding as it is made. Cleans up even when it is interrupted."""
    passed: set[str] = set()

    async def run(name: str, check: Callable[[], Awaitable[str]], *, needs: str | None = None) -> None:
        if needs and needs not in passed:
            report(Finding(check=name, state="skipped", detail=f"needs the {needs} check to pass"))
            return
        try:
            finding = Finding(check=name, state="ok", detail=await check())
            passed.add(name)
        except Failed as failure:
            finding = Finding(check=name, state="failed", detail=str(failure), fix=failure.fix)
        report(finding)

    async with AsyncHoldall(retries=_IMPATIENT) as client:
        checks = Checks(client, origins=origins, seconds=seconds)
        try:
            await run("api", checks.api)
            await run("session", checks.session, needs="api")
            if origins:
                await run("api-cors", checks.api_cors, needs="session")
            else:
                report(Finding(check="api-cors", state="skipped", detail="give your page's --origin"))
            await run("upload", checks.upload, needs="session")
            await run("download", checks.download, needs="upload")
            await run("bucket-cors", checks.bucket_cors, needs="upload")
            await run("poll", checks.poll, needs="upload")
            await run("socket", checks.socket, needs="upload")
            await run("archive", checks.archive, needs="upload")
        finally:
            if checks.may_have_session:
                await run("cleanup", checks.cleanup)
