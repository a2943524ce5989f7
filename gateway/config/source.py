"""The YAML file as plain data, with the line of every setting and with `${NAME}` and `${file:PATH}` filled in."""

import os
import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from ..support.errors import ConfigError
from .value_file import read_value

M = TypeVar("M", bound=BaseModel)
Place = tuple[str | int, ...]

MAX_VALUES = 100_000
_REFERENCE = re.compile(r"\$(\$)?\{(?:file:(?!-)([^${}]+)\}|([A-Za-z_]\w*)(?::-([^}]*))?\})?")
_TYPED = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool"))
_LOOKALIKES = {
    r"```": "remove the Markdown fence",
    r" *(\w+:)?[\xa0\u3000]": "this line has a non-breaking or full-width space; type a plain one",
    r" *\w+：": "this line has a full-width colon; type a plain : and a space",
}
_MENDS = {
    "missing": "is required; add it",
    "string_type": "must be one value, not a list or a section; put it in quotes if it starts with [ or {",
    "string_pattern_mismatch": "is empty or holds a character that is not allowed",
    "dict_type": "must be a section of `name: value` lines; check the indentation, and the space after each colon",
    "list_type": "must be a list, such as [a, b]",
    "int_parsing": "must be a whole number, in digits only",
    "bool_parsing": "must be true or false",
}
_MENDS["model_type"] = _MENDS["dict_type"]


class Bare(str):
    """An unquoted scalar that YAML calls a number or a boolean. As text, `+1555` and `0042` keep their spelling."""


def typed(value: Any) -> Any:
    """For free-form settings that are passed on as JSON: bare scalars become what YAML says they are."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    return YAML(typ="safe", pure=True).load(str(value)) if isinstance(value, Bare) else value


def suggest(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(sorted(known))}"


def _lookalike(text: str, line: int) -> str:
    """Advice about a character that only looks like YAML's punctuation, up to the faulty line; else empty."""
    for number, content in enumerate(text.split("\n")[: line + 1], 1):
        for pattern, advice in _LOOKALIKES.items():
            if re.match(pattern, content):
                return f"{number}: not valid YAML; {advice}"
    return ""


class Source:
    """Collects every mistake, so that one run reports them all. No report quotes a value: it may be a secret."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.resolve().parent
        self._lines: dict[Place, int] = {(): 1}
        self._problems: dict[Place, str] = {}
        try:
            root = YAML(typ="safe", pure=True).compose(path.read_bytes())
            self.data: Any = self._convert(root, ()) if root else None
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}; name the configuration file with -c") from None
        except ReaderError:
            raise ConfigError(f"{path}: not UTF-8 text, or it holds a control character; save it as UTF-8") from None
        except RecursionError:
            raise ConfigError(f"{path}: nested too deeply, or an alias contains itself") from None
        except MarkedYAMLError as error:
            raise ConfigError(self._syntax_error(error)) from None
        if not isinstance(self.data, dict):
            raise ConfigError(f"{path}:1: holds no `name: value` settings; start from config.example.yaml")

    def _syntax_error(self, error: MarkedYAMLError) -> str:
        problem, mark = str(error.problem), error.problem_mark
        if lookalike := _lookalike(self.path.read_text(errors="replace", encoding="utf-8-sig"), mark.line):
            return f"{self.path}:{lookalike}"
        if "alias" in f"{error.context}{problem}":
            advice = 'put a value that starts with * in quotes: "*"'
        elif r"'\t'" in problem:
            advice = "indent with spaces, not tabs"
        elif "another document" in problem:
            advice = "remove this `---`; the file is one document"
        elif "flow" in str(error.context):
            advice = 'close each { and [, and between them put "${NAME}" in quotes'
        else:
            advice = "check the indentation, the colon and the quotes here and on the line above"
        if "could not find" in problem or "end of stream" in problem or "stream end" in problem:
            mark = error.context_mark or mark
        return f"{self.path}:{mark.line + 1}: not valid YAML; {advice}"

    def _convert(self, node: Node, place: Place) -> Any:
        self._lines.setdefault(place, node.start_mark.line + 1)
        if len(self._lines) > MAX_VALUES:
            raise ConfigError(f"{self.path}: more than {MAX_VALUES} values; check its aliases")
        if not str(node.tag).startswith("tag:yaml.org,2002:") or (node.anchor and node.value == ""):
            self.complain(place, "YAML reads a leading ! or & as a marker; put the value in quotes")
        if isinstance(node, ScalarNode):
            if re.fullmatch(r"\$[A-Z][A-Z_]+", node.value):  # taken literally, this would be a guessable token
                self.complain(place, "a reference needs braces; write ${NAME}")
            if node.tag == "tag:yaml.org,2002:null":
                return None
            return (
                Bare(node.value) if node.tag in _TYPED else _REFERENCE.sub(lambda m: self._fill(m, place), node.value)
            )
        if not isinstance(node, MappingNode):
            return [self._convert(item, (*place, index)) for index, item in enumerate(node.value)]
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                self.complain(place, "a name must be plain text; put the value in quotes if it starts with {")
            elif key.tag == "tag:yaml.org,2002:merge":
                for section in reversed([value] if isinstance(value, ScalarNode | MappingNode) else value.value):
                    merged = self._convert(section, place)
                    inherited |= merged if isinstance(merged, dict) else {"<<": merged}
            else:
                here = (*place, key.value)
                if key.value in own:
                    self.complain(here, f"is also set on line {self._lines[here]}; keep one")
                self._lines[here] = key.start_mark.line + 1
                own[key.value] = self._convert(value, here)
        return inherited | own

    def _fill(self, match: re.Match[str], place: Place) -> str:
        escaped, file, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if file:
            try:
                return read_value(self.folder / os.path.expanduser(file.strip()))
            except ConfigError as error:
                self.complain(place, str(error))
        elif name is None:
            advice = "write ${NAME} or ${file:PATH}, or $${ for the characters themselves"
            self.complain(place, f"has a ${{ that starts no reference; {advice}")
        elif "${" in (default or ""):  # taken literally, this would be a guessable token
            self.complain(place, "has a reference inside another; a fallback must be plain text")
        elif os.environ.get(name):
            return os.environ[name]
        elif default is not None:
            return default
        else:
            self.complain(place, f"the environment variable {name} is not set or is empty; export it")
        return match[0]

    def describe(self, place: Place, text: str) -> str:
        # Shorten odd names, because one may be a pasted secret, or `token:secret` written without its space.
        names = [re.sub(r"(?s)([^\w-]).+", r"\1…", part) if isinstance(part, str) else str(part) for part in place]
        return f"{self.path}:{self._line(place)} {'.'.join(names)}: {text}"

    def _line(self, place: Place) -> int:
        return next(self._lines[place[:size]] for size in range(len(place), -1, -1) if place[:size] in self._lines)

    def complain(self, place: Place, text: str) -> None:
        self._problems.setdefault(place, text)

    def replace(self, place: Place, text: str) -> None:
        """Replace the complaint about a setting with more specific advice."""
        self._problems[place] = text

    def leave_out(self, section: dict[str, Any], place: Place) -> None:
        """Take the setting at `place` out of its section, and with it any complaint about its value."""
        section.pop(str(place[-1]), None)
        self._problems = {at: text for at, text in self._problems.items() if at[: len(place)] != place}

    def check(self, sections: Collection[str] | None = None) -> None:
        """Raise the mistakes found so far, or those in the named top-level sections."""
        places = [place for place in self._problems if sections is None or not place or place[0] in sections]
        if places:
            lines = (self.describe(place, self._problems[place]) for place in sorted(places, key=self._line))
            raise ConfigError("\n".join(lines))

    def _written(self, place: Place) -> Place:
        """The place as the file has it: a single value that stands for a list has no index."""
        return place[:-1] if place[-1:] == (0,) and place not in self._lines else place

    def validate(self, model: type[M], data: Any, place: Place) -> M | None:
        try:
            return model.model_validate(data)
        except ValidationError as failure:
            for error in failure.errors():
                self.complain(self._written((*place, *error["loc"])), _explain(model, error))
        return None


def _type_of(model: Any, section: object) -> Any:
    if get_origin(model) is dict:  # its sections have names of the user's choosing
        value = get_args(model)[1]
        return get_args(value)[0] if get_origin(value) is Annotated else value
    field = getattr(model, "model_fields", {}).get(section)
    return field and field.annotation


def _explain(model: Any, error: ErrorDetails) -> str:
    if error["type"] == "extra_forbidden":
        *sections, name = error["loc"]
        for section in sections:
            model = _type_of(model, section)
        if re.search("[:：\xa0\u3000]", str(name)):
            return "unknown setting; indent with plain spaces, and put a space after a plain colon"
        known = [field.alias or name for name, field in getattr(model, "model_fields", {}).items()]
        return f"unknown setting; {suggest(str(name), known) if known else 'remove it'}"
    if error["input"] is None:
        return "has no value; give it one, or remove the line"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return _MENDS.get(error["type"], message)
