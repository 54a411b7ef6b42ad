"""Builds settings from YAML's syntax tree, guided by their types.

The type, not YAML's guess, says what a value is. So a rack called `010` or `no` keeps its name,
and every error can give its line and path.
"""

import difflib
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
import yaml
from msgspec import Struct
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from rackwatch.core.errors import InputError

MAX_VALUES = 1_000_000  # aliases can make a small file stand for billions
_TAG = "tag:yaml.org,2002:"
_SCALARS = {str: "text", Path: "a path", bool: "true or false", int: "a whole number"}
_fields = cache(msgspec.structs.fields)


class Misfit(Exception):
    def __init__(self, node: Node, path: str, problem: str) -> None:
        place = f"{path}: " if path else ""
        super().__init__(f"line {node.start_mark.line + 1}: {place}{problem}")


class Builder:
    def __init__(self, locate: Callable[[str], Path]) -> None:
        self._locate = locate
        self._values = 0

    def build(self, node: Node, hint: Any, path: str = "") -> Any:
        self._count(node)
        choices = alternatives(hint)
        if _is_null(node) and (NoneType in choices or Any in choices):
            return None
        for choice in choices:
            if _has_shape(node, choice):
                return self._checked(node, self._value(node, choice, path), hint, path)
        raise _wrong(node, hint, path)

    def _value(self, node: Node, hint: Any, path: str) -> Any:
        if isinstance(hint, type) and issubclass(hint, Struct):
            return self._section(node, hint, path)
        if isinstance(node, MappingNode) or get_origin(hint) is dict:
            key_hint, value_hint = get_args(hint) or (str, Any)
            return {
                self.build(key, key_hint, path): self.build(value, value_hint, _below(path, name))
                for name, (key, value) in self._entries(node, path).items()
            }
        if isinstance(node, SequenceNode) or get_origin(hint) in (tuple, list):
            return self._items(node, (get_args(hint) or (Any,))[0], path)
        return self._scalar(node, hint, path)

    def _section(self, node: Node, section: type[Struct], path: str) -> Struct:
        fields = {field.encode_name: field for field in _fields(section)}
        values = {}
        for name, (key, value) in self._entries(node, path).items():
            if name not in fields:
                raise Misfit(key, _below(path, name), f"unknown key: {_suggest(name, fields)}")
            values[fields[name].name] = self.build(value, fields[name].type, _below(path, name))
        for name, field in fields.items():
            if field.required and field.name not in values:
                cure = f"add it. {description(field.type)}".strip()
                raise Misfit(node, _below(path, name), f"missing: {cure}")
        try:
            return section(**values)
        except (ValueError, InputError) as error:
            raise Misfit(node, path, str(error)) from None

    def _entries(self, node: Node, path: str) -> dict[str, tuple[Node, Node]]:
        """A mapping's keys and values, over those that it takes from others with `<<`."""
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        if not (isinstance(node, MappingNode) or _is_null(node)):
            raise _wrong(node, dict[str, Any], path)
        for key, value in [] if _is_null(node) else node.value:
            self._count(key)
            if not isinstance(key, ScalarNode):
                raise Misfit(key, path, "a key must be plain text: quote it")
            if key.tag == _TAG + "merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = self._entries(source, path) | merged
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise Misfit(key, _below(path, key.value), f"also on line {first}: keep one")
            else:
                own[key.value] = (ScalarNode(_TAG + "str", key.value, key.start_mark), value)
        return merged | own

    def _items(self, node: Node, hint: Any, path: str) -> list[Any]:
        """One value will do for a list of one."""
        items = node.value if isinstance(node, SequenceNode) else [] if _is_null(node) else [node]
        return [self.build(item, hint, f"{path}[{n}]") for n, item in enumerate(items)]

    def _scalar(self, node: Node, hint: Any, path: str) -> Any:
        if not node.tag.startswith(_TAG):
            raise Misfit(node, path, f"the tag {node.tag} is not supported: write the value itself")
        text = node.value.strip()
        if text.startswith(("“", "”", "\N{LEFT SINGLE QUOTATION MARK}")):
            raise Misfit(node, path, f'{text} is in curly quotes: type plain " ones')
        if hint is Path:
            return self._locate(text)
        if hint is bool:
            return yaml.SafeLoader.bool_values.get(text.lower(), text)
        if hint is Any:
            return _guess(node, path)
        return {option.lower(): option for option in options(hint)}.get(text.lower(), text)

    def _checked(self, node: Node, value: Any, hint: Any, path: str) -> Any:
        """Turn text into numbers and enumerations, and hold the limits that `Meta` sets."""
        if isinstance(value, Path | Struct) or (isinstance(value, dict) and _is_union(hint)):
            return value
        try:
            return msgspec.convert(value, hint, strict=False)
        except msgspec.ValidationError:
            raise _wrong(node, hint, path) from None

    def _count(self, node: Node) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise Misfit(node, "", f"aliases make over {MAX_VALUES:,} values: write it plainly")


def alternatives(hint: Any) -> list[Any]:
    if get_origin(hint) is Annotated:
        return alternatives(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [choice for member in get_args(hint) for choice in alternatives(member)]
    return [hint]


def options(hint: Any) -> list[str]:
    members = hint if isinstance(hint, type) and issubclass(hint, Enum) else ()
    return [str(value) for value in (get_args(hint) if get_origin(hint) is Literal else members)]


def description(hint: Any) -> str:
    return " ".join(meta.description for meta in _metas(hint) if meta.description)


def expectation(hint: Any) -> str:
    """What may be written, such as `a whole number, at least 1`."""
    bounds = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
    limits = [
        f"{words} {getattr(meta, name):g}"
        for meta in _metas(hint)
        for name, words in bounds.items()
        if getattr(meta, name) is not None
    ]
    limits += ["not empty" for meta in _metas(hint) if meta.min_length]
    limits += [f"like /{meta.pattern}/" for meta in _metas(hint) if meta.pattern]
    shapes = [_shape_name(choice) for choice in alternatives(hint) if choice is not NoneType]
    return ", ".join([" or ".join(shapes), *limits])


def _shape_name(hint: Any) -> str:
    if options(hint):
        return "one of " + ", ".join(options(hint))
    if get_origin(hint) in (tuple, list):
        return "a list"
    return "a number" if hint is float else _SCALARS.get(hint, "`key: value` pairs")


def _metas(hint: Any) -> list[msgspec.Meta]:
    return [meta for meta in getattr(hint, "__metadata__", ()) if isinstance(meta, msgspec.Meta)]


def _is_union(hint: Any) -> bool:
    return len(alternatives(hint)) > 1


def _is_null(node: Node) -> bool:
    return bool(node.tag == _TAG + "null")


def _has_shape(node: Node, hint: Any) -> bool:
    if hint is Any or hint is NoneType:
        return hint is Any
    if get_origin(hint) is dict or (isinstance(hint, type) and issubclass(hint, Struct)):
        return isinstance(node, MappingNode) or _is_null(node)
    if get_origin(hint) in (tuple, list):
        return not isinstance(node, MappingNode)
    return isinstance(node, ScalarNode) and not _is_null(node)


def _guess(node: Node, path: str) -> Any:
    """A plug-in's options have no declared types, so YAML's own reading holds."""
    try:
        return yaml.SafeLoader("").construct_object(node)
    except (ValueError, KeyError, AttributeError):
        raise Misfit(node, path, f"YAML cannot read {node.value!r}: quote it") from None


def _wrong(node: Node, hint: Any, path: str) -> Misfit:
    cure = f"write {expectation(hint)}"
    if _is_null(node):
        return Misfit(node, path, f"has no value: {cure}, or remove the line")
    if isinstance(node, ScalarNode):
        return Misfit(node, path, f"{node.value[:80]!r} will not do: {cure}")
    if str in alternatives(hint):
        cure += ', in "quotes" if it begins with [ or {'
    shape = "a list" if isinstance(node, SequenceNode) else "a mapping"
    return Misfit(node, path, f"{shape} will not do: {cure}")


def _suggest(name: str, known: Iterable[str]) -> str:
    if close := difflib.get_close_matches(name.lower(), list(known), 1):
        return f"did you mean {close[0]}?"
    return f"check its indentation, or use one of {', '.join(known)}"


def _below(path: str, name: str) -> str:
    name = name if name.isprintable() else ascii(name)
    return f"{path}.{name}" if path else name
