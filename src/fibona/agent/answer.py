"""The shape that a result must have."""

from __future__ import annotations

import json
import sys
import typing
from collections.abc import Mapping
from itertools import islice
from typing import Any

from fibona.core.records import Json
from fibona.core.text import clip
from fibona.errors import SetupError


class Shape:
    """A JSON Schema. `read` raises `ValueError` with the reason if a result does not fit."""

    def __init__(self, schema: Json) -> None:
        from jsonschema import SchemaError, validators
        from referencing import Registry

        if not isinstance(schema, dict):
            raise SetupError('The output schema must be a JSON object, such as {"type": "integer"}.')
        kind = validators.validator_for(schema, validators.Draft202012Validator)
        try:
            kind.check_schema(schema)
        except (SchemaError, RecursionError) as error:
            raise SetupError(
                f"The output schema is not valid: {getattr(error, 'message', 'it is too deep')}."
            ) from None
        self.schema = schema
        # With an empty registry, a `$ref` is never fetched.
        self._validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    def describe(self) -> str:
        schema = json.dumps(self.schema, ensure_ascii=False)
        return f"The result that you give to `quit` must fit this JSON Schema:\n{schema}"

    def read(self, result: Json) -> Any:
        from referencing.exceptions import Unresolvable

        try:
            errors = list(islice(self._validator.iter_errors(result), 5))
        except Unresolvable as error:
            raise SetupError(f"The output schema refers to {error.ref!r}, which is not in it. Inline that.") from None
        if errors:
            raise ValueError("\n".join(f"{error.json_path}: {clip(error.message, 400)}" for error in errors))
        return result


class Typed(Shape):
    """A dataclass, TypedDict, Pydantic model or any other type that Pydantic knows."""

    def __init__(self, kind: Any) -> None:
        from pydantic import PydanticUserError, TypeAdapter

        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(
                kind if sys.version_info >= (3, 12) else _backported(kind, ())
            )
            self.schema = self._adapter.json_schema()
        except (PydanticUserError, NameError) as error:
            raise SetupError(f"`output` must be a JSON Schema or a type that JSON can hold: {error}") from None

    def read(self, result: Json) -> Any:
        from pydantic import ValidationError

        try:
            return self._adapter.validate_json(json.dumps(result))
        except ValidationError as error:
            lines = (f"{'.'.join(map(str, ('$', *each['loc'])))}: {each['msg']}" for each in error.errors()[:5])
            raise ValueError("\n".join(lines)) from None


def shape_of(output: object) -> Shape | None:
    if output is None:
        return None
    return Shape(dict(output)) if isinstance(output, Mapping) else Typed(output)


def _backported(kind: Any, within: tuple[Any, ...]) -> Any:
    """Before Python 3.12, Pydantic takes only the `TypedDict` of typing_extensions."""
    import typing_extensions

    if typing.is_typeddict(kind) and kind not in within:
        hints = typing.get_type_hints(kind, include_extras=True)
        fields = {name: _backported(hint, (*within, kind)) for name, hint in hints.items()}
        fields |= {name: typing.NotRequired[fields[name]] for name in kind.__optional_keys__}
        make: Any = typing_extensions.TypedDict
        return make(kind.__name__, fields)
    arguments = typing.get_args(kind)
    if (changed := tuple(_backported(argument, within) for argument in arguments)) == arguments:
        return kind
    origin = typing.get_origin(kind)
    origin = typing.Union if isinstance(kind, type(int | str)) else origin
    return origin[changed if len(changed) > 1 else changed[0]]
