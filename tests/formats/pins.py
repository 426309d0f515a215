"""The fields that each kind of item stores. `python -m tests.formats.pins` records them in `pins.json`."""

import dataclasses
import importlib
import json
import pkgutil
import sys
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel

import holdall_service
from holdall_service.items.chunks import Chunk, Run
from holdall_service.items.item import Item, SessionItem

PINS = Path(__file__).with_suffix(".json")
# Models that an item keeps inside a field of bytes.
_PACKED = {Chunk: [Run]}


def kinds():
    """By name. `Item` is one too: directory entries, turns and bells are stored as it."""
    for module in pkgutil.walk_packages(holdall_service.__path__, "holdall_service."):
        importlib.import_module(module.name)
    found = [Item]
    for kind in found:
        found += kind.__subclasses__()
    return {
        kind.__name__: kind
        for kind in found
        if kind.__module__.startswith("holdall_service.") and kind is not SessionItem
    }


def pin_of(kind):
    models, fields = [kind, *_PACKED.get(kind, [])], {}
    for model in models:
        for name, hint, default in _stored_fields(model):
            fields[f"{model.__name__}.{name}"] = _describe(hint, models) + default
    return {"format": kind.FORMAT, "fields": fields}


def _stored_fields(model):
    if issubclass(model, BaseModel):
        for name, field in model.model_fields.items():
            if not field.exclude:
                default = field.get_default(call_default_factory=True)
                yield field.alias or name, field.annotation, "" if field.is_required() else _assigned(default)
    else:
        hints = get_type_hints(model)
        for field in dataclasses.fields(model):
            required = field.default is dataclasses.MISSING
            yield field.name, hints[field.name], "" if required else _assigned(field.default)


def _assigned(default):
    return f" = {type(default).__name__}()" if isinstance(default, BaseModel) else f" = {default!r}"


def _describe(hint, models):
    """The type as text. Each model that it names is added to `models`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _describe(arguments[0], models)
    if origin is Literal:
        return " | ".join(sorted(map(repr, arguments)))
    if origin in (Union, UnionType):
        return " | ".join(_describe(each, models) for each in arguments)
    if origin:
        return f"{origin.__name__}[{', '.join(_describe(each, models) for each in arguments)}]"
    is_model = dataclasses.is_dataclass(hint) or (isinstance(hint, type) and issubclass(hint, BaseModel))
    if is_model and hint not in models:
        models.append(hint)
    return "None" if hint is NoneType else getattr(hint, "__name__", str(hint))


def unraised(name, pinned, now):
    """What to do, if the kind has changed and its format has not gone up."""
    if pinned is None or pinned == now or now["format"] > pinned["format"]:
        return None
    before, after = pinned["fields"].items(), now["fields"].items()
    return "\n".join(
        [
            f"{name} differs from its pinned format {pinned['format']}:",
            *(f"  - {field}: {text}" for field, text in sorted(before - after)),
            *(f"  + {field}: {text}" for field, text in sorted(after - before)),
            "An older release would misread it, or drop fields when it rewrites it.",
            f"Set `FORMAT = {pinned['format'] + 1}` on {name}, and run `python -m tests.formats.pins`.",
            f"Override `{name}.upgrade` too, unless you only added fields with defaults.",
            f"If the pinned format was never released, keep it: delete {name} from {PINS.name} and run that.",
        ]
    )


if __name__ == "__main__":
    old, new = json.loads(PINS.read_text()), {name: pin_of(kind) for name, kind in sorted(kinds().items())}
    if problems := [problem for name, pin in new.items() if (problem := unraised(name, old.get(name), pin))]:
        sys.exit("\n\n".join(problems))
    PINS.write_text(json.dumps(new, indent=2) + "\n")
