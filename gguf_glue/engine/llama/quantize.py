"""Call llama.cpp's quantizer, and list the quantization types that it supports."""

import ctypes
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from gguf_glue.engine.llama.faults import extract_failure_reason
from gguf_glue.engine.llama.ggml import bind_function
from gguf_glue.engine.llama.log import Log, capture_log
from gguf_glue.errors import ModelError

# By tensor name, the mean squared input activation of each column.
ImportanceMatrix = dict[str, NDArray[np.float32]]

_FTYPE_PREFIX = "LLAMA_FTYPE_MOSTLY_"
# The `llama_ftype` value for each name, such as Q4_K_M. llama.cpp can read NVFP4 but not write it.
QUANT_TYPES: dict[str, int] = {
    name.removeprefix(_FTYPE_PREFIX): value
    for name, value in vars(llama_cpp).items()
    if name.startswith(_FTYPE_PREFIX) and not name.endswith("NVFP4")
}


class TensorType(NamedTuple):
    """A `ggml_type`, which stores `block_size` weights in `block_bytes` bytes."""

    type_id: int
    block_size: int
    block_bytes: int


@cache
def get_tensor_types() -> dict[str, TensorType]:
    """Return ggml's tensor types by upper-case name, such as Q4_K."""
    get_name = bind_function("ggml_type_name", ctypes.c_char_p, ctypes.c_int)
    get_block_size = bind_function("ggml_blck_size", ctypes.c_int64, ctypes.c_int)
    get_block_bytes = bind_function("ggml_type_size", ctypes.c_int64, ctypes.c_int)
    tensor_types = {}
    for type_id in range(llama_cpp.GGML_TYPE_COUNT):
        if block_size := get_block_size(type_id):  # 0 for a type that ggml has removed
            name = get_name(type_id).decode().upper()
            tensor_types[name] = TensorType(type_id, block_size, get_block_bytes(type_id))
    return tensor_types


def quantize(
    source: Path,
    target: Path | None,
    quant_type: str,
    imatrix: ImportanceMatrix,
    threads: int,
    tensor_overrides: Sequence[tuple[str, str]] = (),
) -> Log:
    """Quantize the GGUF file `source` to `quant_type` at `target`, and return llama.cpp's log.

    If `target` is None, this is a dry run that only logs. `imatrix` may be empty. Each of
    `tensor_overrides` is a regex for tensor names, and the name of the type for those tensors.
    Raises ModelError if llama.cpp fails.
    """
    imatrix_array = _build_imatrix_array(imatrix)
    override_array = _build_override_array(tensor_overrides)
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = QUANT_TYPES[quant_type]
    params.nthread = threads
    params.dry_run = not target
    if imatrix:
        params.imatrix = imatrix_array
    if tensor_overrides:
        params.tt_overrides = override_array
    with capture_log() as log:
        status = llama_cpp.llama_model_quantize(
            os.fsencode(source), os.fsencode(target or ""), ctypes.pointer(params)
        )
    if status:
        raise ModelError(
            f"Could not quantize {source} to {quant_type} ({extract_failure_reason(log.errors)}). "
            "Check the free disk space, and that any --imatrix was made for this model."
        )
    return log


def _build_imatrix_array(imatrix: ImportanceMatrix) -> Any:
    """Return a zero-terminated `llama_model_imatrix_data` array that points into `imatrix`."""
    entries = (llama_cpp.llama_model_imatrix_data * (len(imatrix) + 1))()
    for entry, (tensor_name, values) in zip(entries, imatrix.items(), strict=False):
        entry.name = tensor_name.encode()
        entry.size = len(values)
        entry.data = values.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
    return entries


def _build_override_array(tensor_overrides: Sequence[tuple[str, str]]) -> Any:
    """Return a zero-terminated `llama_model_tensor_override` array for (regex, type name) pairs."""
    entries = (llama_cpp.llama_model_tensor_override * (len(tensor_overrides) + 1))()
    for entry, (pattern, type_name) in zip(entries, tensor_overrides, strict=False):
        entry.pattern = pattern.encode()
        entry.type = get_tensor_types()[type_name].type_id
    return entries
