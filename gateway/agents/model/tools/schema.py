"""Checks a call's arguments against its tool's schema, so that nobody approves a call that the server would refuse."""

import json
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from functools import lru_cache, reduce
from itertools import filterfalse
from operator import getitem
from typing import Any

import jsonschema_rs
import regex
from jsonschema_rs import ValidationError, Validator

from ....support.jsonio import read_json
from ..prompt import Json
from .arguments import BadCall
from .rules import MATCH_TIMEOUT
from .settings import ToolSettings

MOST_UNREADABLE = 50  # rules in one schema
MOST_NESTED = 3  # JSON inside a text inside JSON
_NAMES_MORE = {"additionalProperties", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "$ref", "if"}
_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,), "null": (type(None),)}
_TYPES |= {"array": (list,), "object": (dict,)}

Conversions = dict[tuple[str | int, ...], Any]  # new values, by their paths


def for_model(schema: Json, settings: ToolSettings) -> Json:
    """The schema without what `set` fixes."""
    properties = {name: value for name, value in schema.get("properties", {}).items() if name not in settings.set}
    required = [name for name in dict.fromkeys([*schema.get("required", ()), *settings.key]) if name in properties]
    return schema | {"type": "object", "properties": properties, "required": required}


@lru_cache(1024)
def _compile(text: str) -> Validator:
    """Leave to the server each rule that cannot be read, such as a pattern in another language's dialect."""
    schema = json.loads(text)
    if "properties" in schema and not schema.keys() & _NAMES_MORE:
        schema["additionalProperties"] = False  # an approver would see an argument that the tool ignores
    with suppress(LookupError, TypeError, ValueError):
        for _ in range(MOST_UNREADABLE):
            try:
                return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)
            except ValidationError as error:
                *parents, rule = error.instance_path
                del _at(schema, parents)[rule]
    return jsonschema_rs.validator_for({"propertyNames": {"enum": [*schema.get("properties", ())]}})


def _at(value: Any, path: list[str | int]) -> Any:
    return reduce(getitem, path, value)


def converted(arguments: Json, schema: Json) -> Json:
    """The arguments, with each value that is only written as another type, such as "40" for 40, in its own."""
    validator = _compile(json.dumps(schema))
    for _ in range(MOST_NESTED):
        found = [conversions for error in validator.iter_errors(arguments) if (conversions := _mend(error))]
        if not found:
            break
        arguments = deepcopy(arguments)
        for (*parents, last), value in (item for conversions in found for item in conversions.items()):
            _at(arguments, parents)[last] = value
    return arguments


def checked(arguments: Json, schema: Json, settings: ToolSettings) -> Json:
    """The arguments as they are to be sent. Raises `BadCall` unless they fit the schema."""
    arguments = converted(arguments, schema)
    error = next(filterfalse(_may_pass, _compile(json.dumps(schema)).iter_errors(arguments)), None)
    if error is None:
        return arguments
    if branches := error.kind.as_dict().get("context"):  # the branch that comes nearest says the most
        error = max((errors[0] for errors in branches if errors), key=_nearness, default=error)
    path, rule = error.instance_path, error.kind.name
    may_be_quoted = path[0] not in settings.set if path else rule in ("required", "additionalProperties")
    problem = error.message[-500:] if may_be_quoted else f"it breaks the rule {rule}"
    raise BadCall(f"its arguments do not fit the schema, at {'.'.join(map(str, ['$', *path]))}: {problem}")


def _may_pass(error: ValidationError) -> bool:
    """Whether a server in Python would take the value, since its `\\w` matches the letters of every language."""
    rule = error.kind.as_dict()
    if "context" in rule:
        return any(all(map(_may_pass, errors)) for errors in rule["context"] if errors)
    if r"\w" in rule.get("pattern", "") and not str(error.instance).isascii():
        with suppress(regex.error, TimeoutError):
            return bool(regex.search(rule["pattern"], str(error.instance), timeout=MATCH_TIMEOUT))
    return False


def _nearness(error: ValidationError) -> tuple[int, bool]:
    return len(error.instance_path), error.kind.name != "type"


def _mend(error: ValidationError) -> Conversions:
    """The conversions that would end this error, if any would."""
    rule = error.kind.as_dict()
    for errors in sorted(rule.get("context", ()), key=len):  # the branches of anyOf or oneOf
        if errors and all(mends := [*map(_mend, errors)]):
            return {path: value for mend in mends for path, value in mend.items()}
    try:
        value = _other_reading(error.instance)
    except ValueError:
        return {}
    types = [type_ for name in rule.get("types", ()) for type_ in _TYPES[name]]
    options = rule.get("options") or ([rule["expected_value"]] if "expected_value" in rule else [])
    fits = type(value) in types or any(type(value) is type(option) and value == option for option in options)
    return {tuple(error.instance_path): value} if fits else {}


def _other_reading(value: Any) -> Any:
    """A whole number as its digits, or a text as the JSON that it spells. Raises `ValueError` if anything is lost."""
    if type(value) is int:
        return str(value)
    if not isinstance(value, str):
        raise ValueError
    value = value.lower() if value in ("True", "False") else value
    read = read_json(value)
    exact = json.dumps(read, allow_nan=False, ensure_ascii=False).encode()
    if json.loads(exact, parse_float=Decimal) != json.loads(value, parse_float=Decimal):
        raise ValueError
    return int(read) if isinstance(read, float) and read.is_integer() and abs(read) < 2**53 else read
