"""Skips a test whose real service or data is absent, or fails it where all must be present."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])


def lacking(what):
    if os.environ.get("RACKWATCH_NO_SKIPS"):
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}")


def program(name):
    return shutil.which(name, path=SEARCH_PATH) or lacking(f"the program {name}")


def module(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else lacking(name)


def root():
    if os.geteuid() != 0:
        lacking("root")


def data(relative):
    path = Path(os.environ.get("RACKWATCH_DATA", CHECKOUT.parent / "shared/data"), relative)
    return path if path.exists() else lacking(f"{relative} in $RACKWATCH_DATA")
