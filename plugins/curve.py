"""CURVE keys: one for the controller, and one for each rack's agent.

They live in `STATE_DIR/keys`. A secret key is first looked for among systemd's credentials.

    controller.key    the controller's secret key
    agent-RACK.key    the agent's secret key and the controller's public one: all an agent needs
    agent-RACK.pub    the controller's allow-list; without this file the agent is refused
"""

import os
from pathlib import Path

import msgspec
import zmq
from msgspec import Struct

from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.plugins.files import make_folder, write_atomically

CONTROLLER_KEY = "controller.key"


class Keys(Struct, frozen=True, omit_defaults=True):
    """The content of a key file, in Z85."""

    public: str
    secret: str = ""
    controller: str = ""

    def __post_init__(self) -> None:
        if len(self.public) != 40 or {len(self.secret), len(self.controller)} - {0, 40}:
            raise ValueError("a key has 40 characters")


def keys_folder(config: Config) -> Path:
    return config.state_dir / "keys"


def agent_key_path(config: Config, rack: str) -> Path:
    return keys_folder(config) / f"agent-{rack}.key"


def make_keys(config: Config) -> list[Path]:
    """Make the keys that the configuration needs and lacks, and give the new secret files."""
    config.state_dir.mkdir(parents=True, exist_ok=True)
    make_folder(keys_folder(config), 0o700)
    made = []
    path = keys_folder(config) / CONTROLLER_KEY
    if not path.exists():
        if any(keys_folder(config).glob("agent-*")):
            raise InputError(
                f"{path} is missing, and the agents' keys beside it depend on it: run this on the "
                "controller's host, or put that file back, or empty the folder to replace every key"
            )
        _write(path, _new_keys())
        made.append(path)
    controller = _read(path).public
    for rack in config.racks:
        path = agent_key_path(config, rack)
        allowed = path.with_suffix(".pub")
        if not allowed.exists():  # a secret that was moved to its agent's host is not lacking
            keys = _new_keys(controller)
            _write(path, keys)
            _write(allowed, Keys(keys.public))
            made.append(path)
    return made


def revoke_key(config: Config, rack: str) -> bool:
    """Take a rack's key off the allow-list, and say whether it was there."""
    path = agent_key_path(config, rack)
    was_allowed = path.with_suffix(".pub").exists()
    path.with_suffix(".pub").unlink(missing_ok=True)
    path.unlink(missing_ok=True)
    return was_allowed


def agent_keys(config: Config, rack: str) -> Keys:
    return _read_secret(agent_key_path(config, rack))


def controller_keys(config: Config) -> Keys:
    return _read_secret(keys_folder(config) / CONTROLLER_KEY)


def allowed_keys(config: Config) -> dict[str, str]:
    """The rack that each public key may speak for."""
    paths = {rack: agent_key_path(config, rack).with_suffix(".pub") for rack in config.racks}
    return {_read(path).public: rack for rack, path in paths.items() if path.exists()}


def secure_client(socket: "zmq.Socket[bytes]", keys: Keys) -> None:
    """Call before `connect`."""
    socket.curve_publickey = keys.public.encode()
    socket.curve_secretkey = keys.secret.encode()
    socket.curve_serverkey = keys.controller.encode()


def _new_keys(controller: str = "") -> Keys:
    public, secret = zmq.curve_keypair()
    return Keys(public.decode(), secret.decode(), controller)


def _write(path: Path, keys: Keys) -> None:
    write_atomically(path, msgspec.json.encode(keys) + b"\n")


def _read_secret(path: Path) -> Keys:
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    if credentials and Path(credentials, path.name).exists():
        path = Path(credentials, path.name)
    keys = _read(path)
    if not keys.secret:
        raise InputError(f"{path} holds no secret key: copy the .key file, not the .pub file")
    return keys


def _read(path: Path) -> Keys:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Keys)
    except FileNotFoundError:
        raise InputError(
            f"{path} is missing: run `rackwatch keys` on the controller's host, "
            "and copy each agent's key to its host"
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not a key file ({error}): copy it again, or delete it and run "
            "`rackwatch keys`"
        ) from None
