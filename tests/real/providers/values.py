"""Property values as the engine sends them: secrets, unknowns, and where two of them differ."""

import json
import re
from collections.abc import Iterable, Iterator

from google.protobuf.struct_pb2 import ListValue, Struct
from pulumi.runtime import rpc

UNKNOWN = rpc.UNKNOWN


def read(value):
    if isinstance(value, Struct):
        return {key: read(item) for key, item in value.items()}
    if isinstance(value, ListValue):
        return [read(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def revealed(value):
    if isinstance(value, dict):
        if rpc.is_rpc_secret(value):
            return revealed(value["value"])
        return {key: revealed(item) for key, item in value.items()}
    return [revealed(item) for item in value] if isinstance(value, list) else value


def at(value, path: str):
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def differences(old, new, path: str = "") -> Iterator[tuple[str, str]]:
    """Each path that differs, with `ADD`, `DELETE` or `UPDATE`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            step = f".{key}" if re.fullmatch(r"\w+", key) else f"[{json.dumps(key)}]"
            yield from differences(old.get(key), new.get(key), (path + step).removeprefix("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif old != new:
        yield path, "ADD" if old is None else "DELETE" if new is None else "UPDATE"


def under(path: str, roots: Iterable[str]) -> bool:
    return any(path == root or path.startswith((f"{root}.", f"{root}[")) for root in roots)
