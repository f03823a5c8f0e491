"""CURVE key files, in ZeroMQ's certificate format: NAME.key is public, NAME.key_secret is not."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import zmq
from zmq.auth.certs import load_certificate
from zmq.utils import z85

from sqmon.errors import ConfigError

PathLike = str | os.PathLike[str]
_KEY_BYTES = 32


def _load(path: PathLike) -> tuple[bytes, bytes | None]:
    try:
        public, secret = load_certificate(path)
        if all(len(z85.decode(key)) == _KEY_BYTES for key in (public, secret or public)):
            return public, secret
    except OSError as error:
        reason = error.strerror or "there is no such file"
        raise ConfigError(f"cannot read the key {path}: {reason}.") from None
    except Exception:  # Z85 fails in several ways, whose messages might quote the secret
        pass
    raise ConfigError(f"{path} is not a CURVE key file. Make one with `sqmon keys`.")


def read_public_key(path: PathLike) -> bytes:
    return _load(path)[0]


def read_secret_key(path: PathLike) -> bytes:
    secret = _load(path)[1]
    if secret is None:
        raise ConfigError(f"{path} holds only a public key. Name the .key_secret file.")
    return secret


def key_files(paths: Iterable[Path]) -> list[Path]:
    """Replace each folder with the public key files in it."""
    return [
        file
        for path in paths
        for file in (sorted(path.glob("*.key")) if os.path.isdir(path) else [path])
    ]


def write_key_pair(name: Path) -> tuple[Path, Path]:
    """Write a new pair, replacing nothing. Return the public and the secret file."""
    public_file, secret_file = Path(f"{name}.key"), Path(f"{name}.key_secret")
    public, secret = (key.decode() for key in zmq.curve_keypair())
    public_text = f'curve\n    public-key = "{public}"\n'
    try:
        for file in (public_file, secret_file):
            if file.exists():
                raise ConfigError(f"{file} exists. Choose another name, or delete it first.")
        public_file.parent.mkdir(parents=True, exist_ok=True)
        # pyzmq's own writer would leave the secret readable to all.
        with open(secret_file, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
            out.write(f'{public_text}    secret-key = "{secret}"\n')
        public_file.write_text(public_text)
    except OSError as error:
        raise ConfigError(f"cannot write {error.filename}: {error.strerror}.") from None
    return public_file, secret_file


@dataclass(frozen=True, slots=True)
class SenderKeys:
    """The monitor's public key, and the sender's secret one."""

    server: bytes
    secret: bytes = field(repr=False)

    @classmethod
    def read(cls, server: PathLike | None, secret: PathLike | None) -> "SenderKeys | None":
        if server is None and secret is None:
            return None
        if server is None or secret is None:
            raise ConfigError("CURVE needs both the monitor's public key and this sender's secret.")
        return cls(read_public_key(server), read_secret_key(secret))
