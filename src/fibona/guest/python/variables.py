"""One line for each of the agent's variables. It runs none of their code, which could hang or have effects."""

from __future__ import annotations

from types import FunctionType, ModuleType

from fibona.guest.python import cells

MOST = 500


def lines() -> list[str]:
    names = {name: value for name, value in cells.variables().items() if not name.startswith("_")}
    modules = [name for name, value in names.items() if type(value) is ModuleType]
    others = [name for name in names if name not in modules][-MOST:]
    return [f"imported: {', '.join(modules)}"] * bool(modules) + [line(name, names[name]) for name in others]


def line(name: str, value: object) -> str:
    kind = type(value)
    if type(value) is FunctionType:
        from inspect import signature

        about = str(value.__doc__ or "").strip().partition("\n")[0]
        try:
            return f"{name}{signature(value)}{about and '  # ' + about}"[:200]
        except Exception:
            return f"{name}(...)"
    if issubclass(kind, type):
        return f"class {name}"
    if kind in (bool, float, type(None)) or (type(value) is int and abs(value) < 10**30):
        return f"{name}: {kind.__name__} = {value}"
    if type(value) is str and len(value) <= 60:
        return f"{name}: str = {value!r}"
    if kind in (str, bytes, list, tuple, dict, set):
        return f"{name}: {kind.__name__} of {len(value)}"  # type: ignore[arg-type]
    if kind.__name__ in ("ndarray", "DataFrame", "Series", "Tensor"):
        return f"{name}: {kind.__name__} of shape {getattr(value, 'shape', '?')}"
    return f"{name}: {kind.__name__}"
