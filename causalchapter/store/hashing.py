"""Short, stable hashes for the names of stored files."""

import hashlib
import json


def hash_values(*values: object) -> str:
    """96 bits of the SHA-256 of JSON `values`. Stored names depend on it, so it must never change."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]
