"""Short, stable names for values."""

import hashlib
from typing import Any

import msgspec

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def digest(*values: Any) -> str:
    """Maps are equal whatever their order. Stored snapshots and logs depend on this function."""
    return hashlib.blake2b(_encode(values), digest_size=12).hexdigest()
