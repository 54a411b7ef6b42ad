"""Reads the YAML file into a `Config`."""

import os
from collections.abc import Callable
from pathlib import Path

import yaml

from rackwatch.core.config.building import Builder, Misfit
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError

MAX_BYTES = 4 << 20
_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


def load_config(path: Path) -> Config:
    return parse_config(_read(path), path)


def load_config_as_written(path: Path) -> Config:
    """Leaves relative paths as they are."""
    return _build(_read(path), path, Path)


def parse_config(content: bytes, path: Path) -> Config:
    """Relative paths in the content count from the folder of `path`."""
    return _build(content, path, lambda name: _locate(name, path))


def credential_name(relative: Path) -> str:
    return "_".join(relative.parts)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(
            f"{path} does not exist: write it with `rackwatch init`, or name another with --config"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}: --config must name a readable file") from None


def _build(content: bytes, path: Path, locate: Callable[[str], Path]) -> Config:
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB: is it the configuration file?")
    try:
        root = yaml.compose(content, _Loader)
        if root is None:
            raise InputError(f"{path} is empty: write it with `rackwatch init`")
        config: Config = Builder(locate).build(root, Config)
    except Misfit as error:
        raise InputError(f"{path}, {error}") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}, {_explain(error)}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not plain text: save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path} nests too deeply: does an alias refer to itself?") from None
    return config


def _locate(name: str, config_path: Path) -> Path:
    """A service reads root's secrets through the copies that systemd makes for it."""
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    if credentials and not name.startswith(("/", "~")):
        credential = Path(credentials, credential_name(Path(name)))
        if credential.is_file():
            return credential
    return config_path.absolute().parent / os.path.expanduser(name)  # noqa: PTH111 (never raises)


def _explain(error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark or error.context_mark
    place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else "somewhere"
    fault = " ".join(filter(None, (error.context, error.problem)))
    if "flow" in fault:
        cure = 'quote any value that holds [ ] { } or a comma, as in "c[01-16]"'
    elif "document" in fault:
        cure = "keep one document in the file, with every top-level key at the margin"
    elif "quoted" in fault:
        cure = "close each quote, and put a value that holds a backslash in 'single quotes'"
    else:
        cure = "use no tabs or no-break spaces, put a space after each colon, and quote odd values"
    return f"{place}: this is not YAML ({fault}): {cure}"
