"""Convert context parameters and batches to llama.cpp's C structs."""

import ctypes

import llama_cpp
import numpy as np

from gguf_glue.engine.batching.prefix_trees import Batch
from gguf_glue.engine.batching.sizing import MAX_SEQUENCES, ContextParams
from gguf_glue.engine.llama.model import Model

# A token's sequence ids are consecutive, so `llama_batch.seq_id` can point into this one array.
_SEQUENCE_IDS = np.arange(MAX_SEQUENCES, dtype=np.int32)


class NativeBatch:
    """A `llama_batch` in `struct`, which is valid only while this object owns its arrays."""

    def __init__(
        self, batch: Batch, output_indices: list[int] | slice, position_offset: int
    ) -> None:
        """Build `struct` from `batch`, adding `position_offset` to each token's position.

        Outputs are requested only for the tokens at `output_indices`.
        """
        output_flags = np.zeros(len(batch.tokens), dtype=np.int8)
        output_flags[output_indices] = 1
        id_offsets = np.asarray(batch.first_sequence_ids, dtype=np.uintp) * _SEQUENCE_IDS.itemsize
        self._arrays = {
            "token": np.asarray(batch.tokens),
            "pos": np.asarray(batch.positions) + position_offset,
            "n_seq_id": np.asarray(batch.sequence_counts),
            "seq_id": id_offsets + _SEQUENCE_IDS.ctypes.data,
            "logits": output_flags,
        }
        self.struct = llama_cpp.llama_batch(n_tokens=len(batch.tokens))
        for field_name, values in self._arrays.items():
            pointer_type = type(getattr(self.struct, field_name))
            setattr(self.struct, field_name, ctypes.cast(values.ctypes.data, pointer_type))


def build_native_context_params(
    model: Model, params: ContextParams, kv_type: str, threads: int
) -> llama_cpp.llama_context_params:
    """Return the `llama_context_params` for `params`, with a unified KV cache of `kv_type`.

    For a classifier, they enable embeddings with rank pooling. With several sequences,
    sliding-window layers get a full-size cache.
    """
    ggml_type = getattr(llama_cpp, f"GGML_TYPE_{kv_type.upper()}")
    native_params: llama_cpp.llama_context_params = llama_cpp.llama_context_default_params()
    native_params.n_ctx = params.kv_cells
    native_params.n_batch = params.max_batch_tokens
    native_params.n_ubatch = params.ubatch_tokens
    native_params.n_seq_max = params.max_sequences
    native_params.n_outputs_max = params.max_outputs
    native_params.n_threads = threads
    native_params.n_threads_batch = threads
    native_params.type_k = ggml_type
    native_params.type_v = ggml_type
    native_params.kv_unified = True
    # A shared prefix must stay in the KV cache after it leaves one sequence's sliding window.
    native_params.swa_full = params.max_sequences > 1
    native_params.flash_attn_type = _select_flash_attention_type(model, params)
    if params.is_classifier:
        native_params.embeddings = True
        native_params.pooling_type = llama_cpp.LLAMA_POOLING_TYPE_RANK
    return native_params


def _select_flash_attention_type(model: Model, params: ContextParams) -> int:
    """Return the `llama_flash_attn_type` for a context of `model` with `params`.

    It is disabled if `params` says so, enabled for a partial offload, and otherwise "auto".
    """
    if params.disable_flash_attention:
        return llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
    # With some layers on the CPU, "auto" wrongly concludes that the GPU has no kernel for it.
    if model.is_partly_offloaded:
        return llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
    return llama_cpp.LLAMA_FLASH_ATTN_TYPE_AUTO
