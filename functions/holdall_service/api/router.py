"""The router that every topic uses, so that all routes document their errors alike."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from holdall_service.protocol.errors import RequestProblem


class InvalidParameter(BaseModel):
    loc: list[str | int] = Field(description='Where it is, such as `["body", "files", 3, "size"]`.')
    msg: str
    type: str


class InvalidParameters(BaseModel):
    """The body of a 422."""

    detail: list[InvalidParameter]
    code: str


def topic(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/api",
        tags=[tag],
        responses={
            422: {"model": InvalidParameters, "description": "Parameters that failed validation."},
            "default": {"model": RequestProblem, "description": "The cause, and a stable code."},
        },
        generate_unique_id_function=lambda route: route.name,
    )
