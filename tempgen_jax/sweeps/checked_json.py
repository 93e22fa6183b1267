"""JSON files with a checksum, so that no change to one goes unseen: manifests and run records."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

KEY = "checksum"


def dumps(content: Mapping[str, Any]) -> str:
    """`content` as JSON, with its checksum."""
    return json.dumps({**content, KEY: checksum(content)}, default=plain)


def verify(content: dict[str, Any]) -> bool:
    """Take the checksum out, and say whether there was one. A wrong one is a ValueError."""
    if KEY not in content:
        return False
    if content.pop(KEY) != checksum(content):
        raise ValueError("it has changed since it was written")
    return True


def checksum(content: Any) -> str:
    """A fingerprint that is the same before and after a passage through JSON."""
    return hashlib.sha256(json.dumps(content, default=plain).encode()).hexdigest()[:24]


def plain(value: Any) -> Any:
    """What stands in JSON for a value that has no form there."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def fits(value: Any, shape: Any) -> bool:
    """Whether JSON that has no checksum is of `shape`.

    A shape is a type, a tuple of alternatives, `[shape]` for a list, `{str: shape}` for a dict with
    any keys, or a dict of shapes, in which a key that ends with "?" may be left out.
    """
    if isinstance(shape, tuple):
        return any(fits(value, each) for each in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(item, shape[0]) for item in value)
    if not isinstance(shape, dict):
        return isinstance(value, shape)
    if not isinstance(value, dict):
        return False
    if str in shape:
        return all(fits(item, shape[str]) for item in value.values())
    known = {key.removesuffix("?"): each for key, each in shape.items()}
    complete = all(key in value or key.endswith("?") for key in shape)
    return complete and all(key in known and fits(x, known[key]) for key, x in value.items())
