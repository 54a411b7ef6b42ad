"""Reads the YAML file into a `Config`."""

from pathlib import Path

import msgspec
import yaml

from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError


def load_config(path: Path) -> Config:
    """Relative paths in the file count from the file's folder."""
    try:
        return msgspec.convert(
            yaml.safe_load(path.read_bytes()),
            Config,
            dec_hook=lambda _, value: path.absolute().parent / value,
        )
    except (OSError, yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from None
