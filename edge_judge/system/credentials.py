"""Keys come from the environment or from systemd's credentials, and never from the config."""

import os
import re
from pathlib import Path

from edge_judge.errors import UsageError


def read_secret(name: str) -> str | None:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    stored = folder and Path(folder, name).exists() and Path(folder, name).read_text("latin-1")
    secret = (stored or os.environ.get(name, "")).strip()
    if not (secret.isascii() and secret.isprintable()):
        raise UsageError(f"{name} must be one line of ASCII characters.")
    return secret or None


def curve_key(text: str, name: str) -> bytes:
    if not re.fullmatch(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}", text):
        raise UsageError(f"{name} is not a CURVE key. `edge-judge keygen` makes a pair.")
    return text.encode()
