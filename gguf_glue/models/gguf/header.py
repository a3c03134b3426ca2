"""Read a GGUF file's tensor table and key-value metadata with llama.cpp's parser.

The `gguf` package parses the entire vocabulary in Python, which takes seconds per file.
"""

import hashlib
import os
import re
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
    string_at,
)
from dataclasses import dataclass
from math import prod
from pathlib import Path

from gguf_glue.engine.llama.faults import extract_failure_reason
from gguf_glue.engine.llama.ggml import bind_function
from gguf_glue.engine.llama.log import capture_log
from gguf_glue.errors import GlueError, UnsupportedError

_GGUF_MAGIC = b"GGUF"
_GGML_MAX_DIMS = 4

# Values of `enum gguf_type`.
_GGUF_TYPE_UINT32 = 4
_GGUF_TYPE_BOOL = 7
_GGUF_TYPE_STRING = 8
_GGUF_TYPE_ARRAY = 9
_GGUF_TYPE_BYTES = (1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8)  # indexed by gguf_type

# A pattern in llama.cpp's error log, and the explanation, as a template for `re.Match.expand`.
_UNSUPPORTED_FILE_EXPLANATIONS = {
    r"TYPE_(Q4_0|IQ4_NL)(_\d_\d) REMOVED": (
        r"llama.cpp no longer reads \1\2. Get the \1 file, which is now as fast"
    ),
    r"of type (\d+) \((REMOVED|DEPRECATED)": r"tensor type \1 is out of use. Get a newer file",
    r"invalid ggml type (\d{2,3})\b": (
        r"tensor type \1 is from a newer llama.cpp, or a fork. Get a usual type, such as Q4_K_M"
    ),
    "GGUFv1": "it has GGUF version 1. Get a newer file, or convert the model again",
    r"file is version (\d)\b": r"GGUF version \1 needs a newer llama.cpp. Get a file of version 3",
    "endianness": "it is for big-endian machines. Get the usual, little-endian file",
}


class _GgufInitParams(Structure):
    _fields_ = (("no_alloc", c_bool), ("ctx", c_void_p))


_gguf_init_from_file = bind_function("gguf_init_from_file", c_void_p, c_char_p, _GgufInitParams)
_gguf_free = bind_function("gguf_free", None, c_void_p)
_gguf_get_data_offset = bind_function("gguf_get_data_offset", c_size_t, c_void_p)
_gguf_get_n_tensors = bind_function("gguf_get_n_tensors", c_int64, c_void_p)
_gguf_get_tensor_name = bind_function("gguf_get_tensor_name", c_char_p, c_void_p, c_int64)
_gguf_get_tensor_type = bind_function("gguf_get_tensor_type", c_int, c_void_p, c_int64)
_gguf_get_tensor_ne = bind_function("gguf_get_tensor_ne", POINTER(c_int64), c_void_p, c_int64)
_gguf_get_tensor_offset = bind_function("gguf_get_tensor_offset", c_size_t, c_void_p, c_int64)
_gguf_get_tensor_size = bind_function("gguf_get_tensor_size", c_size_t, c_void_p, c_int64)
_gguf_get_n_kv = bind_function("gguf_get_n_kv", c_int64, c_void_p)
_gguf_get_key = bind_function("gguf_get_key", c_char_p, c_void_p, c_int64)
_gguf_get_kv_type = bind_function("gguf_get_kv_type", c_int, c_void_p, c_int64)
_gguf_get_val_u32 = bind_function("gguf_get_val_u32", c_uint32, c_void_p, c_int64)
_gguf_get_val_bool = bind_function("gguf_get_val_bool", c_bool, c_void_p, c_int64)
_gguf_get_val_str = bind_function("gguf_get_val_str", c_char_p, c_void_p, c_int64)
_gguf_get_val_data = bind_function("gguf_get_val_data", c_void_p, c_void_p, c_int64)
_gguf_get_arr_type = bind_function("gguf_get_arr_type", c_int, c_void_p, c_int64)
_gguf_get_arr_n = bind_function("gguf_get_arr_n", c_size_t, c_void_p, c_int64)
_gguf_get_arr_data = bind_function("gguf_get_arr_data", c_void_p, c_void_p, c_int64)
_gguf_get_arr_str = bind_function("gguf_get_arr_str", c_char_p, c_void_p, c_int64, c_size_t)
_ggml_type_name = bind_function("ggml_type_name", c_char_p, c_int)


@dataclass(frozen=True)
class TensorInfo:
    """One entry of a GGUF file's tensor table."""

    shard_path: Path
    name: str
    type_name: str  # in upper case, such as Q4_K
    element_count: int
    row_length: int  # in elements
    file_offset: int
    byte_count: int

    def read_data(self) -> bytes:
        """Return the tensor's raw bytes from its shard."""
        with self.shard_path.open("rb") as file:
            file.seek(self.file_offset)
            return file.read(self.byte_count)


@dataclass(frozen=True)
class Header:
    """A GGUF file's tensor table, and its metadata values by key."""

    tensors: list[TensorInfo]
    string_values: dict[str, str]
    bool_values: dict[str, bool]
    uint32_values: dict[str, int]
    value_digests: dict[str, str]  # SHA-256, for the keys that match `digest_key_pattern`

    @property
    def architecture(self) -> str:
        """The value of `general.architecture`, or "" if the key is absent."""
        return self.string_values.get("general.architecture", "")


def is_gguf(path: Path) -> bool:
    """Return whether the file at `path` starts with the GGUF magic number."""
    with path.open("rb") as file:
        return file.read(len(_GGUF_MAGIC)) == _GGUF_MAGIC


def read_header(path: Path, digest_key_pattern: str | None = None) -> Header:
    """Return the header of the GGUF file at `path`. Raise if it is invalid or truncated.

    Values of any type whose keys match the regex `digest_key_pattern` are also hashed.
    """
    context = _open_gguf_context(path)
    try:
        header = _parse_header(context, path, digest_key_pattern)
    finally:
        _gguf_free(context)
    file_bytes = path.stat().st_size
    tensor_ends = (tensor.file_offset + tensor.byte_count for tensor in header.tensors)
    expected_bytes = max(tensor_ends, default=0)
    if file_bytes < expected_bytes:
        raise GlueError(
            f"{path} is truncated: it has {file_bytes:,} of {expected_bytes:,} bytes. "
            "Download it again."
        )
    return header


def _open_gguf_context(path: Path) -> int:
    """Return a `gguf_context` pointer for `path`, which the caller must free.

    Raises UnsupportedError for an intact file that llama.cpp cannot read, and otherwise GlueError.
    """
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise GlueError(f"{path} {problem}. Give the path of a GGUF file.")
    if not is_gguf(path):
        raise GlueError(f"{path} is not a GGUF file. Download or convert the model in that format.")
    with capture_log() as log:
        context: int | None = _gguf_init_from_file(
            os.fsencode(path), _GgufInitParams(no_alloc=True)
        )
    if context:
        return context
    for pattern, explanation in _UNSUPPORTED_FILE_EXPLANATIONS.items():
        if match := re.search(pattern, " ".join(log.errors)):
            raise UnsupportedError(f"{path} is not supported: {match.expand(explanation)}.")
    reason = extract_failure_reason(log.errors)
    raise GlueError(f"{path} is truncated or damaged ({reason}). Download it again.")


def _parse_header(context: int, path: Path, digest_key_pattern: str | None) -> Header:
    """Copy the tensor table and the metadata out of the `gguf_context` of `path`.

    Only string, bool and uint32 values are copied. Values of any type whose keys match the regex
    `digest_key_pattern` are also hashed.
    """
    tensor_count = _gguf_get_n_tensors(context)
    tensors = [_read_tensor_info(context, index, path) for index in range(tensor_count)]
    string_values, bool_values, uint32_values, value_digests = {}, {}, {}, {}
    for key_index in range(_gguf_get_n_kv(context)):
        key = _gguf_get_key(context, key_index).decode(errors="replace")
        value_type = _gguf_get_kv_type(context, key_index)
        if value_type == _GGUF_TYPE_STRING:
            string_values[key] = _gguf_get_val_str(context, key_index).decode(errors="replace")
        elif value_type == _GGUF_TYPE_BOOL:
            bool_values[key] = _gguf_get_val_bool(context, key_index)
        elif value_type == _GGUF_TYPE_UINT32:
            uint32_values[key] = _gguf_get_val_u32(context, key_index)
        if digest_key_pattern and re.search(digest_key_pattern, key):
            value_digests[key] = hashlib.sha256(_read_value_bytes(context, key_index)).hexdigest()
    return Header(tensors, string_values, bool_values, uint32_values, value_digests)


def _read_tensor_info(context: int, tensor_index: int, path: Path) -> TensorInfo:
    """Return one entry of the tensor table in the `gguf_context` of `path`."""
    shape = _gguf_get_tensor_ne(context, tensor_index)[:_GGML_MAX_DIMS]
    return TensorInfo(
        shard_path=path,
        name=_gguf_get_tensor_name(context, tensor_index).decode(errors="replace"),
        type_name=_ggml_type_name(_gguf_get_tensor_type(context, tensor_index)).decode().upper(),
        element_count=prod(shape),
        row_length=shape[0],
        file_offset=_gguf_get_data_offset(context) + _gguf_get_tensor_offset(context, tensor_index),
        byte_count=_gguf_get_tensor_size(context, tensor_index),
    )


def _read_value_bytes(context: int, key_index: int) -> bytes:
    """Return the raw bytes of a metadata value. The strings of an array are joined with NUL."""
    value_type = _gguf_get_kv_type(context, key_index)
    if value_type == _GGUF_TYPE_STRING:
        return bytes(_gguf_get_val_str(context, key_index))
    if value_type != _GGUF_TYPE_ARRAY:
        return string_at(_gguf_get_val_data(context, key_index), _GGUF_TYPE_BYTES[value_type])
    item_type = _gguf_get_arr_type(context, key_index)
    item_count = _gguf_get_arr_n(context, key_index)
    if item_type == _GGUF_TYPE_STRING:
        items = (_gguf_get_arr_str(context, key_index, index) for index in range(item_count))
        return b"\0".join(items)
    byte_count = item_count * _GGUF_TYPE_BYTES[item_type]
    return string_at(_gguf_get_arr_data(context, key_index), byte_count)
