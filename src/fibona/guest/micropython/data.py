"""Values as JSON data. Given anything else, MicroPython's `json` writes text that is not JSON."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_NESTING = 40


def as_data(value: "Any", depth: int = 0) -> "Any":
    if depth > MAX_NESTING:
        raise ValueError(f"The value holds itself, or is nested more than {MAX_NESTING} deep. Flatten it.")
    if value is None or isinstance(value, (bool, int, str)):
        return value
    if isinstance(value, float):
        return value if value - value == 0 else None
    if isinstance(value, Record):
        value = value.fields
    if isinstance(value, dict):
        return {str(key): as_data(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, (list, tuple, set, frozenset, range)):
        return [as_data(inner, depth + 1) for inner in value]
    return str(value)


class Record:
    """Fields that can be read as keys or as attributes."""

    def __init__(self, fields: "dict[str, Any]") -> None:
        self.fields = fields

    def __getitem__(self, name: str) -> "Any":
        return self.fields[name]

    def __iter__(self) -> "Any":
        return iter(self.fields)

    def __getattr__(self, name: str) -> "Any":
        return self.fields[name] if name in self.fields else getattr(self.fields, name)

    def __repr__(self) -> str:
        return repr(self.fields)


class Quiet(Record):
    """Not echoed when it ends a cell."""
