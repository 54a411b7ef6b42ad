"""The architecture, as the folders promise it."""

import ast
import configparser
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
SERVICES = {"core", "plugins", "models", "agent", "controller"}
MAY_IMPORT = {
    "core": set(),
    "plugins": {"core"},
    "models": {"core"},
    "agent": {"core", "plugins"},
    "controller": {"core", "plugins", "models"},
    "systemd": set(),
    "lab": SERVICES,
    "deploy": SERVICES | {"lab", "systemd"},
    "cli": SERVICES | {"lab", "deploy", "systemd"},
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports_of(folder):
    for path in (CHECKOUT / folder).rglob("*.py"):
        yield from ((str(path.relative_to(CHECKOUT)), name.split(".")) for name in imported(path))


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_those_below_it(folder):
    allowed = MAY_IMPORT[folder] | {folder}
    ours = [(path, parts[1]) for path, parts in imports_of(folder) if parts[0] == "rackwatch"]
    assert [(path, other) for path, other in ours if other not in allowed] == []


def test_the_models_use_no_socket_database_or_clock():
    outside = {"socket", "requests", "zmq", "sqlite3", "sqlite_utils", "duckdb", "time"}
    assert [(path, parts) for path, parts in imports_of("models") if parts[0] in outside] == []


def test_every_package_is_listed_for_the_wheel():
    assert {path.parent.name for path in CHECKOUT.glob("*/__init__.py")} <= set(MAY_IMPORT)
    folders = {path.parent for top in MAY_IMPORT for path in (CHECKOUT / top).rglob("*.py")}
    found = {".".join(("rackwatch", *folder.relative_to(CHECKOUT).parts)) for folder in folders}
    setup = configparser.ConfigParser()
    setup.read(CHECKOUT / "setup.cfg")
    assert set(setup["options"]["packages"].split()) == found | {"rackwatch"}


@pytest.mark.parametrize(
    "patterns",
    [
        ["agent/*.py", "cli/main.py", "cli/commands/agent.py", "plugins/redfish/*.py"],
        ["plugins/slurm/hook.py"],
        ["core/**/*.py"],
    ],
    ids=["agent", "hook", "core"],
)
def test_the_light_parts_never_load_numpy(patterns):
    paths = [path.relative_to(CHECKOUT) for pattern in patterns for path in CHECKOUT.glob(pattern)]
    modules = [".".join(("rackwatch", *path.with_suffix("").parts)) for path in paths]
    script = f"import sys, {', '.join(modules)}; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
