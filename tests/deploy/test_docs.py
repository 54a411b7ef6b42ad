"""The manual stays in step with the code."""

import re
import runpy

import click
import pytest
from support.needs import CHECKOUT

from rackwatch.cli.main import main
from rackwatch.controller.paging.routes import CANNOT_WAIT
from rackwatch.core.alerts import Kind

DOCS = CHECKOUT / "docs"
PAGES = runpy.run_path(str(DOCS / "references.py"))["PAGES"]


@pytest.mark.parametrize("page", PAGES)
def test_the_reference_is_up_to_date(page):
    cure = "run `.venv/bin/python docs/references.py`"
    assert (DOCS / page).read_text() == "\n".join(PAGES[page]()), cure


@pytest.mark.parametrize("page", PAGES)
def test_every_command_option_and_setting_says_what_it_is_for(page):
    assert [line for line in PAGES[page]() if line.endswith("|  |")] == []


def test_the_runbook_has_an_entry_for_each_kind_that_says_whether_it_pages():
    entries = dict(re.findall(r"^## (\w+)\n\n(.*)", (DOCS / "runbook.md").read_text(), re.M))
    assert list(entries) == list(Kind)
    assert {kind for kind, text in entries.items() if text.startswith("**Pages.**")} == CANNOT_WAIT


@pytest.mark.parametrize("page", ["deployment", "configuration", "paging", "on-call", "runbook"])
def test_the_commands_and_options_that_a_guide_names_exist(page):
    context = click.Context(main)
    text = (DOCS / f"{page}.md").read_text().replace("\\\n", " ")
    calls = re.findall(r"(?:`|^ +|sudo |bin/)rackwatch ([a-z]+)([^`\n#|]*)", text, re.M)
    assert calls
    for name, rest in calls:
        command = main.get_command(context, name)
        assert command, name
        options = {option for parameter in command.params for option in parameter.opts}
        assert set(re.findall(r"(?<!\S)--?[a-z][a-z-]*", rest)) <= options, (name, rest)
