"""Imports a handler, gives it its first event, and prints how long both took.

It runs as a script, in an environment that has only what Lambda would.
"""

import importlib
import json
import sys
import time
from types import SimpleNamespace


def empty_app():  # type: ignore[no-untyped-def]
    """The baseline: a FastAPI function with one route and the same two AWS clients as the API."""
    import boto3
    from fastapi import FastAPI
    from mangum import Mangum

    app = FastAPI()
    app.state.clients = boto3.client("dynamodb"), boto3.client("secretsmanager")

    @app.get("/api/sessions/{session_id}")
    async def answer(session_id: str) -> dict[str, str]:
        return {"session_id": session_id}

    return Mangum(app, lifespan="off")


if __name__ == "__main__":
    name, event = sys.argv[1], json.loads(sys.argv[2])
    context = SimpleNamespace(
        aws_request_id="cold", function_name=name, get_remaining_time_in_millis=lambda: 55_000
    )
    started = time.monotonic()
    handler = (
        empty_app()
        if name == "empty"
        else importlib.import_module(f"holdall_service.handlers.{name}").handler
    )
    result = handler(event, context)
    print(json.dumps({"seconds": time.monotonic() - started, "result": result}))
