"""The base of every section of the config, and plain words for what validation finds."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator

from sqmon.config.document import Location
from sqmon.config.values import Unfit
from sqmon.errors import ConfigError, suggest

# One of these left blank in a file, as by a template, must not quietly mean "off".
_PROTECTIONS = {"curve", "tls", "bearer_token_file", "basic_auth"}
_WANTED = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "greater_than_equal": "at least {ge}",
    "less_than_equal": "at most {le}",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "literal_error": "{expected}",
    "string_type": "text",
    "string_too_short": "filled in",
    "too_short": "filled in",
    "tuple_type": 'a list, with "- " before each item',
}


class Mistake(ConfigError):
    """`location` leads from the value being checked to the part of it that is wrong."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location = location


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if data is None:  # a heading with everything under it commented out
            return {}
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise Mistake(f"unknown key {show(key)}. {cls._advise(key)}", key)
            if key in _PROTECTIONS and data[key] is None and info.context:
                raise Mistake(f"{key} is empty. Fill it in, or remove the line.", key)
        return data

    @classmethod
    def _advise(cls, key: str) -> str:
        if f"{key}_file" in cls.model_fields:
            return f'Secrets are read from files: use "{key}_file".'
        return suggest(key, cls.model_fields)


def show(value: object) -> str:
    """Describe what the user wrote, briefly and with no control character."""
    if isinstance(value, str) and value:
        text = repr(value[:60])[1:-1]
        return f'"{text}..."' if len(value) > 60 else f'"{text}"'
    if value is None or value in ("", [], {}):
        return "empty"
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return str(value)


def explain(error: ValidationError) -> Iterator[tuple[Location, str]]:
    """Yield where each problem is, and a sentence about it."""
    for found in error.errors(include_url=False):
        location, context = found["loc"], found.get("ctx", {})
        key = next((part for part in reversed(location) if isinstance(part, str)), "the config")
        cause = context.get("error")
        if found["type"] == "too_short" and found["input"]:
            continue  # short only because its items were refused
        if isinstance(cause, Mistake):
            yield (*location, *cause.location), str(cause)
        elif found["type"] == "missing":
            yield location, f'"{key}" is missing here. Add it.'
        elif isinstance(cause, Unfit) or found["type"] in _WANTED:
            wanted = cause or _WANTED[found["type"]].format(**context)
            if location and isinstance(location[-1], int):
                key = f"an item of {key}"
            yield location, f"{key} is {show(found['input'])}, but must be {wanted}."
        else:
            yield location, f"{key}: {cause or found['msg']}"
