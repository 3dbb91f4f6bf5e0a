"""The envelope of a model file: strict JSON with a format name, a version, a kind of model and a checksum.

What a kind puts inside is its own affair (see `results/storable.py`). docs/model-format.md describes each field.
"""

from __future__ import annotations

import base64
import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..errors import DataError

FORMAT = "logitfast-model"
VERSION = 2

Fields = dict[str, Any]
"""What JSON can hold, and also infinity, NaN and one-dimensional NumPy arrays of numbers, at any depth."""

_CHUNK_BYTES = 3 << 18
"""Arrays are encoded this much at a time. It is a multiple of three, so the pieces of base64 join without padding."""

_STORED_TYPES = {"f": "float64", "i": "int64", "u": "int64"}


class Document(NamedTuple):
    version: int
    kind: str
    fields: Fields


def write(file: BinaryIO, kind: str, fields: Fields) -> None:
    """Write a model, without ever holding its arrays as text."""
    arrays: list[np.ndarray] = []
    head = _to_json({"format": FORMAT, "version": VERSION, "kind": kind, **fields}, arrays)
    contents = [array.view(np.uint8).data for array in arrays]
    head["sha256"] = _checksum(head, contents)
    file.write(json.dumps(head, allow_nan=False).removesuffix("}").encode())
    file.write(b', "data": [')
    for index, content in enumerate(contents):
        file.write(b', "' if index else b'"')
        for start in range(0, len(content), _CHUNK_BYTES):
            file.write(base64.b64encode(content[start : start + _CHUNK_BYTES]))
        file.write(b'"')
    file.write(b"]}\n")


def read(content: bytes, name: str) -> Document:
    """Check the envelope of the file called `name`, and open it."""
    try:
        head = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is damaged, or is not a logitfast model: it is not JSON ({error})") from None
    version = head.get("version") if isinstance(head, dict) else None
    if type(version) is not int or version < 1 or head.get("format") != FORMAT:
        raise DataError(f"{name} is not a logitfast model: it has no format name and version")
    if version > VERSION:
        raise DataError(f"{name} has format version {version}, newer than {VERSION}; upgrade logitfast")
    with reporting_damage(name):
        contents = [base64.b64decode(text, validate=True) for text in head.pop("data", [])]
        if head.pop("sha256") != _checksum(head, contents):
            raise ValueError("its checksum does not match")
        # Format 1 had one kind of model.
        kind = "binary" if version == 1 else str(head["kind"])
        return Document(version, kind, _from_json(head, contents))


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    """Blame the file for whatever goes wrong in making sense of its fields, short of a lack of memory."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the binding reports a missing field as a plain Exception
        raise DataError(f"{name} is damaged ({type(error).__name__}: {error}); save the model again") from None


def _checksum(head: Any, contents: Sequence[bytes | memoryview]) -> str:
    digest = hashlib.sha256(json.dumps(head, sort_keys=True).encode())
    for content in contents:
        digest.update(content)
    return digest.hexdigest()


def _to_json(value: Any, arrays: list[np.ndarray]) -> Any:
    """Spell out what JSON lacks. An array is appended to `arrays`, and leaves its type and its place there."""
    if isinstance(value, dict):
        return {key: _to_json(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        stored_type = _STORED_TYPES[value.dtype.kind]
        arrays.append(np.ascontiguousarray(value.ravel(), np.dtype(stored_type).newbyteorder("<")))
        return {"array": f"{stored_type}:{len(arrays) - 1}"}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value


def _from_json(value: Any, contents: Sequence[bytes]) -> Any:
    match value:
        case {"float": "inf" | "-inf" | "nan" as text} if len(value) == 1:
            return float(text)
        case {"array": str(text)} if len(value) == 1 and text.startswith(("float64:", "int64:")):
            stored_type, index = text.split(":")
            stored = np.frombuffer(contents[int(index)], np.dtype(stored_type).newbyteorder("<"))
            return stored.astype(stored_type)
        case dict():
            return {key: _from_json(item, contents) for key, item in value.items()}
        case list():
            return [_from_json(item, contents) for item in value]
    return value
