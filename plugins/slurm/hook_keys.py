"""The hook's keys, in `STATE_DIR/keys`. CURVE hides the talk; a password tells who is speaking.

hook.key              the controller's secret key for hooks
hook-slurmctld.key    for the slurmctld host, whose word is Slurm's own
hook-node.key         for compute nodes, whose word counts only once Slurm confirms it
"""

import secrets
from pathlib import Path
from typing import Literal, TypeVar, get_args

import msgspec
import zmq
from msgspec import Struct

from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.plugins.curve import Keys, keys_folder
from rackwatch.plugins.files import make_folder, write_atomically

Role = Literal["slurmctld", "node"]
ROLES: tuple[Role, ...] = get_args(Role)


class HookKey(Struct, frozen=True):
    address: str
    controller: str
    password: str


_Key = TypeVar("_Key", Keys, HookKey)


def hook_key_path(config: Config, role: Role) -> Path:
    return keys_folder(config) / f"hook-{role}.key"


def make_hook_keys(config: Config) -> list[Path]:
    """Make those that are lacking or name an old address, and give their paths."""
    if config.slurm.hook_address is None:
        return []
    config.state_dir.mkdir(parents=True, exist_ok=True)
    make_folder(keys_folder(config), 0o700)
    made = []
    if not _listener_path(config).exists():
        public, secret = zmq.curve_keypair()
        made.append(_write(_listener_path(config), Keys(public.decode(), secret.decode())))
    for role in ROLES:
        old = hook_key(config, role) if hook_key_path(config, role).exists() else None
        password = old.password if old else secrets.token_urlsafe(32)
        key = HookKey(config.slurm.hook_address, listener_keys(config).public, password)
        if key != old:
            made.append(_write(hook_key_path(config, role), key))
    return made


def listener_keys(config: Config) -> Keys:
    return _read(_listener_path(config), Keys)


def hook_key(config: Config, role: Role) -> HookKey:
    return _read(hook_key_path(config, role), HookKey)


def _listener_path(config: Config) -> Path:
    return keys_folder(config) / "hook.key"


def _write(path: Path, key: Keys | HookKey) -> Path:
    write_atomically(path, msgspec.json.encode(key) + b"\n")
    return path


def _read(path: Path, shape: type[_Key]) -> _Key:
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except FileNotFoundError:
        raise InputError(f"{path} is missing: run `rackwatch hook`") from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise InputError(f"{path} is not a key file: delete it and run `rackwatch hook`") from None
