"""Read an importance matrix from llama-imatrix, in GGUF or in the legacy binary format."""

import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gguf_glue.engine.llama.quantize import ImportanceMatrix
from gguf_glue.errors import GlueError
from gguf_glue.models.gguf.header import TensorInfo, is_gguf, read_header

_SUM_OF_SQUARES_SUFFIX = ".in_sum2"
_UINT32 = struct.Struct("<I")


def read_imatrix(path: Path) -> ImportanceMatrix:
    """Return the mean squared activations in `path`, by tensor name. Raise if it has none."""
    try:
        if is_gguf(path):
            imatrix = _read_gguf_imatrix(path)
        else:
            imatrix = _parse_legacy_imatrix(path.read_bytes())
    except (KeyError, ValueError, struct.error):
        imatrix = {}
    if not imatrix:
        raise GlueError(
            f"{path} is not an importance matrix. Pass --imatrix a file that llama-imatrix "
            "generated for this model."
        )
    return imatrix


def _read_gguf_imatrix(path: Path) -> ImportanceMatrix:
    """Return the mean squared activations in the GGUF file `path`, as flat arrays by tensor name.

    Each is the tensor NAME.in_sum2 divided by NAME.counts. An expert with a count of 0 gets ones.
    """
    tensors = {tensor.name: tensor for tensor in read_header(path).tensors}
    imatrix = {}
    for sums_name, sums_tensor in tensors.items():
        if not sums_name.endswith(_SUM_OF_SQUARES_SUFFIX):
            continue
        name = sums_name.removesuffix(_SUM_OF_SQUARES_SUFFIX)
        counts = _read_float32_values(tensors[f"{name}.counts"])[:, None]  # one row per expert
        sums = _read_float32_values(sums_tensor).reshape(len(counts), -1)
        means = np.divide(sums, counts, out=np.ones_like(sums), where=counts > 0)
        imatrix[name] = means.ravel()
    return imatrix


def _read_float32_values(tensor: TensorInfo) -> NDArray[np.float32]:
    """Return the data of an F32 `tensor` as a flat array."""
    return np.frombuffer(tensor.read_data(), dtype=np.float32)


def _parse_legacy_imatrix(content: bytes) -> ImportanceMatrix:
    """Return the mean squared activations in the `content` of an imatrix.dat file.

    The file has an entry count, and then for each entry: the name's length, the name, the call
    count, the value count and the float32 sums.
    """
    (entry_count,) = _UINT32.unpack_from(content)
    offset = _UINT32.size
    imatrix = {}
    for _ in range(entry_count):
        (name_length,) = _UINT32.unpack_from(content, offset)
        offset += _UINT32.size
        entry_header = struct.Struct(f"<{name_length}sII")
        name, call_count, value_count = entry_header.unpack_from(content, offset)
        offset += entry_header.size
        sums = np.frombuffer(content, dtype=np.float32, count=value_count, offset=offset)
        offset += sums.nbytes
        imatrix[name.decode()] = sums / np.float32(max(call_count, 1))
    return imatrix
