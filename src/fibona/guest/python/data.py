"""A result as JSON data. Libraries are recognised by their methods, so that none is imported."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Set, ValuesView
from enum import Enum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_NESTING = 90


def as_data(value: Any, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise ValueError(f"The result holds itself, or is nested more than {MAX_NESTING} deep. Flatten it.")
    if isinstance(value, Enum):
        return as_data(value.value, depth + 1)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {_key(key): as_data(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return as_data(value._asdict(), depth)
    if isinstance(value, list | tuple | Set | ValuesView | range):
        return [as_data(inner, depth + 1) for inner in value]
    return as_data(_simpler(value), depth + 1)


def _key(key: object) -> str:
    return str(key if isinstance(key, tuple) else as_data(key))


def _simpler(value: Any) -> Any:
    kind = type(value)
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(kind, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(kind, "to_dicts"):  # polars
        return value.to_dicts()
    if hasattr(kind, "iloc"):  # pandas
        labelled = any(value.index.names) or value.index.dtype.kind != "i"
        if value.ndim == 1:
            return value.to_dict() if labelled and value.index.is_unique else value.tolist()
        return (value.reset_index() if labelled else value).to_dict("records")
    if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m"):  # numpy's `tolist` makes integers of times
        return value.astype(str).tolist()
    for method in ("tolist", "to_list", "isoformat"):
        if hasattr(kind, method):
            return getattr(value, method)()
    if kind.__name__ == "Decimal" and kind(repr(float(value))) == value:
        return float(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Iterator) and kind.__name__ in ("map", "filter", "zip", "generator"):
        return list(value)
    return str(value)
