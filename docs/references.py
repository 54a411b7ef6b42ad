"""Writes commands.md and settings.md from the code: `.venv/bin/python docs/references.py`."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import click
import msgspec

from rackwatch.cli.main import main
from rackwatch.core.config.building import alternatives, description, expectation
from rackwatch.core.config.section import Section
from rackwatch.core.config.site import DEFAULT_PATH, Config

NOTICE = "<!-- Made from the code by `.venv/bin/python docs/references.py`. Do not edit. -->"
COMMANDS_INTRODUCTION = f"""\
Data goes to standard output; progress and logs go to standard error. The exit code is 0 for
success, 2 for a wrong call, a wrong configuration or unreadable input, and 1 for any other failure.
`--config` defaults to `$RACKWATCH_CONFIG`, or else `{DEFAULT_PATH}`. A time is
ISO 8601, where no offset means UTC, or Unix seconds. A duration is written `30m`, `4h` or `1d12h`.
"""
SETTINGS_INTRODUCTION = f"""\
One YAML file, `{DEFAULT_PATH}`, configures the controller, the agents and the
commands. Only `racks` is required. [Configuration](configuration.md) says how the file is read.
"""


def commands() -> Iterator[str]:
    context = click.Context(main, info_name="rackwatch")
    found = {name: main.get_command(context, name) for name in sorted(main.list_commands(context))}
    yield from ("# Commands", "", NOTICE, "", COMMANDS_INTRODUCTION)
    rows = [(f"[{name}](#{name})", c.get_short_help_str(200)) for name, c in found.items() if c]
    yield from _table(("Command", "What it does"), rows)
    for name, command in found.items():
        if command:
            yield from _command(click.Context(command, context, name))


def _command(context: click.Context) -> Iterator[str]:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield from (f"## {context.command_path.removeprefix('rackwatch ')}", "", f"    {usage}", "")
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        verbatim = paragraph.removeprefix("\b\n")
        yield from (paragraph if verbatim == paragraph else f"```\n{verbatim}\n```", "")
    records = [p.get_help_record(context) for p in command.params if isinstance(p, click.Option)]
    if rows := [(f"`{record[0]}`", record[1]) for record in records if record]:
        yield from _table(("Option", "Meaning"), rows)
    for name, below in getattr(command, "commands", {}).items():
        yield from _command(click.Context(below, context, name))


def settings() -> Iterator[str]:
    yield from ("# Settings", "", NOTICE, "", SETTINGS_INTRODUCTION)
    yield from _section(Config, "", {})


def _section(section: type[Section], path: str, described: dict[type, str]) -> Iterator[str]:
    rows, below = [], []
    for field in msgspec.structs.fields(section):
        name, values = field.encode_name, expectation(field.type)
        for suffix, inner in _sections_in(field.type):
            if inner not in described:
                described[inner] = f"{path}.{name}{suffix}".lstrip(".")
                below.append(inner)
            anchor = described[inner].replace(".", "").lower()
            values = f"see [{described[inner]}](#{anchor})"
        rows.append((f"`{name}`", values, _default(field), description(field.type)))
    yield from (f"## {path or 'Top level'}", "")
    yield from _table(("Key", "Values", "Default", "Meaning"), rows)
    for inner in below:
        yield from _section(inner, described[inner], described)


def _sections_in(hint: Any) -> Iterator[tuple[str, type[Section]]]:
    for choice in alternatives(hint):
        if get_origin(choice) is dict:
            yield from ((".NAME", inner) for _, inner in _sections_in(get_args(choice)[1]))
        elif isinstance(choice, type) and issubclass(choice, Section):
            yield "", choice


def _default(field: msgspec.structs.FieldInfo) -> str:
    if field.required:
        return "required"
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    if isinstance(value, msgspec.Struct) or value in (None, "", {}, (), []):
        return ""
    return f"`{value if isinstance(value, str | Path) else json.dumps(value)}`"


def _table(headings: tuple[str, ...], rows: list[Any]) -> Iterator[str]:
    for cells in (headings, ["---"] * len(headings), *rows):
        yield "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"
    yield ""


PAGES = {"commands.md": commands, "settings.md": settings}

if __name__ == "__main__":
    for page, lines in PAGES.items():
        Path(__file__).with_name(page).write_text("\n".join(lines()))
