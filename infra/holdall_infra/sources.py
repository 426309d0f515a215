"""Finding what a stack is built from, in a wheel or in a checkout."""

import shutil
from pathlib import Path

import holdall_service


def template_path() -> Path:
    return _shipped("template.yaml")


def copy_sources(folder: Path) -> None:
    """Lays them out as a checkout does, which is what the template's `CodeUri` expects."""
    shutil.copytree(
        Path(holdall_service.__file__).parent,
        folder / "functions/holdall_service",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    shutil.copyfile(_shipped("functions/requirements.txt"), folder / "functions/requirements.txt")
    shutil.copyfile(template_path(), folder / "template.yaml")


def _shipped(path: str) -> Path:
    """A checkout has it under its root, and a wheel carries it beside this file."""
    in_checkout = Path(__file__).parents[2] / path
    in_wheel = Path(__file__).with_name(in_checkout.name)
    return in_wheel if in_wheel.exists() else in_checkout
