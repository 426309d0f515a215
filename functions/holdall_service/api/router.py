"""The router that every topic uses, so that all routes document their errors alike."""

from fastapi import APIRouter

from holdall_service.protocol.errors import Problem


def topic(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/api",
        tags=[tag],
        responses={"default": {"model": Problem, "description": "The cause, and a stable code."}},
        generate_unique_id_function=lambda route: route.name,
    )
