"""Stable hashes of JSON-like values."""

import hashlib
import json
from typing import Any


def compute_digest(*values: object) -> str:
    """Return the hex SHA-256 of JSON-serializable `values`, which may contain numeric arrays."""
    serialized = json.dumps(values, sort_keys=True, default=_hash_array)
    return hashlib.sha256(serialized.encode()).hexdigest()


def _hash_array(array: Any) -> str:
    """Return the hex SHA-256 of the raw bytes of `array`, which omit its shape and dtype."""
    return hashlib.sha256(array.tobytes()).hexdigest()
