"""A llama.cpp context, which keeps a shared prefix in its KV cache and decodes batches after it."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import chain
from typing import Any, Self, TypeVar

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from gguf_glue.engine.batching.blocks import Tokens
from gguf_glue.engine.batching.prefix_trees import Batch
from gguf_glue.engine.batching.sizing import SPARE_SEQUENCES, ContextParams
from gguf_glue.engine.llama.faults import build_llama_error
from gguf_glue.engine.llama.log import capture_log
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.structs import NativeBatch, build_native_context_params
from gguf_glue.errors import NonFiniteError

# Wildcard arguments of the llama_memory_seq_* functions.
_ALL_SEQUENCES = -1
_UNBOUNDED = -1  # as either end of a position range

Logits = NDArray[np.float32]
T = TypeVar("T")


class Context:
    """Owns a `llama_context`, and a thread pool for reducing its logits."""

    def __init__(self, model: Model, params: ContextParams, kv_type: str, threads: int = 1) -> None:
        """Create a context for `model` with a KV cache of `kv_type`, and a pool of `threads`.

        Raises ModelError if llama.cpp fails, or if the model has no KV cache or recurrent state and
        `params.is_classifier` is false. A failed allocation raises OutOfMemoryError.
        """
        native_params = build_native_context_params(model, params, kv_type, threads)
        with capture_log() as self.log:
            handle = llama_cpp.llama_init_from_model(model.handle, native_params)
        if not handle:
            raise build_llama_error(
                f"Could not create a context for {model.path} with a {kv_type} KV cache of "
                f"{params.kv_cells:,} tokens",
                self.log.errors,
                next_step="Try another KV cache type, or another file.",
            )
        self.model = model
        self.params = params
        self.decoded_token_count = 0  # since the context was created
        self._handle = handle
        self._memory: Any = llama_cpp.llama_get_memory(handle)
        self._thread_count = threads
        self._thread_pool = ThreadPoolExecutor(threads)
        self._prefix: Tokens = array("i")
        self._passage: Tokens = array("i")
        self._prefix_sequence_id = params.max_sequences - 1
        self._passage_sequence_id = params.max_sequences - SPARE_SEQUENCES
        vocabulary: Any = llama_cpp.llama_model_get_vocab(model.handle)
        self._vocabulary_size = llama_cpp.llama_vocab_n_tokens(vocabulary)
        self._logits_buffer = np.empty((0, self._vocabulary_size), np.float32)
        if not self._memory and not params.is_classifier:
            self.close()
            raise model.build_unsupported_error("encoder")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the context, after joining the threads that may be reading its logits."""
        self._thread_pool.shutdown()
        llama_cpp.llama_free(self._handle)

    @property
    def cache_bytes(self) -> int:
        """The size of the KV cache plus the recurrent states, which a dry run reports too."""
        return self.log.sum_logged_bytes("[:,] size")

    def clear(self) -> None:
        """Empty the KV cache, including the prefix and the passage."""
        self._synchronize()  # an exception can leave a batch running
        llama_cpp.llama_memory_clear(self._memory, True)
        self._prefix = array("i")
        self._passage = array("i")

    def set_prefix(self, prefix: Tokens, passage: Tokens) -> None:
        """Make every sequence start with `prefix + passage`, decoding only what has changed.

        All other tokens are removed from the KV cache, unless both arguments are unchanged.
        """
        if prefix == self._prefix and passage == self._passage:
            return
        if prefix != self._prefix:
            self.clear()
            self._decode_into_sequence(prefix, self._prefix_sequence_id)
        self._prefix = prefix
        self._passage = array("i")
        self._copy_to_lower_sequences(self._prefix_sequence_id)
        if passage:
            self._decode_into_sequence(passage, self._passage_sequence_id)
            self._passage = passage
            self._copy_to_lower_sequences(self._passage_sequence_id)

    def reset_kv_cache(self, batch: Batch) -> None:
        """Free the KV cells after the prefix and passage, except those that `batch` reuses."""
        if batch.carryover_lengths:
            self._assign_carryover_cells(batch)
        elif self.params.supports_trees:
            start = len(self._prefix) + len(self._passage)
            llama_cpp.llama_memory_seq_rm(self._memory, _ALL_SEQUENCES, start, _UNBOUNDED)
        else:  # a recurrent state cannot be truncated, only replaced
            self._synchronize()  # for DeepSeek V4, replacing clears memory that a batch may read
            self._copy_to_lower_sequences(self._passage_sequence_id)

    def store_slot_prefix(self, prefix: Tokens) -> None:
        """Decode `prefix` into a spare sequence, replacing the prefix that was stored there.

        This bypasses `set_prefix`, so call `clear` before and after generating in slots.
        """
        self.remove_sequence(self._prefix_sequence_id)
        self._decode_into_sequence(prefix, self._prefix_sequence_id)

    def copy_slot_prefix(self, sequence_id: int) -> None:
        """Make the empty sequence `sequence_id` share the KV cells of the stored slot prefix."""
        self._copy_sequence(self._prefix_sequence_id, sequence_id)

    def remove_sequence(self, sequence_id: int) -> None:
        """Remove `sequence_id` from all KV cells, freeing those that no other sequence shares."""
        llama_cpp.llama_memory_seq_rm(self._memory, sequence_id, _UNBOUNDED, _UNBOUNDED)

    def decode(self, batch: Batch) -> Logits:
        """Decode `batch`, and return logits of shape (len(batch.logit_targets), vocabulary size).

        The rows are in ascending order of token index. The array is a view of llama.cpp's buffer,
        and is valid only until the next decode.
        """
        self._start_decoding(batch)
        return self._wait_for_logits(batch)

    def decode_batches(
        self, batches: Iterable[Batch], prepare_kv_cache: Callable[[Batch], None]
    ) -> Iterator[tuple[Batch, Logits]]:
        """Yield each of `batches` with its logits, calling `prepare_kv_cache` before its decode.

        Decoding is pipelined: a GPU decodes the next batch while the caller processes the logits.
        Each logits array is valid only until the next is requested. `batches` must not be empty.
        """
        remaining_batches = iter(batches)
        batch = next(remaining_batches)
        prepare_kv_cache(batch)
        self._start_decoding(batch)
        for next_batch in remaining_batches:
            prepare_kv_cache(next_batch)  # safe, as the running batch has its KV cells assigned
            logits = self._copy_logits(self._wait_for_logits(batch))
            self._start_decoding(next_batch)
            yield batch, logits
            batch = next_batch
        yield batch, self._wait_for_logits(batch)

    def encode(self, batch: Batch) -> None:
        """Run the encoder on `batch`. Its output replaces that of the previous batch."""
        self._submit_batch(llama_cpp.llama_encode, batch, output_indices=slice(None))
        self._synchronize()

    def get_classifier_logits(self, sequence_id: int) -> Logits:
        """Return the classifier head's outputs for a sequence of the last encoded batch."""
        outputs: Any = llama_cpp.llama_get_embeddings_seq(self._handle, sequence_id)
        return np.array(outputs[: llama_cpp.llama_model_n_cls_out(self.model.handle)], np.float32)

    def compute_target_logprobs(self, logits: Logits, tokens: list[list[int]]) -> list[Logits]:
        """Return the log-probabilities of `tokens[i]` under each row `logits[i]`.

        Raises NonFiniteError if any of them is NaN or infinite.
        """
        logprobs = self.parallel_map(
            lambda row: compute_logprobs(logits[row], tokens[row]), range(len(tokens))
        )
        self.require_finite(np.concatenate(logprobs))
        return logprobs

    def parallel_map(self, function: Callable[[int], T], indices: range) -> list[T]:
        """Return `function(index)` for each of `indices`, in order, computed in the thread pool.

        Use it to process logits, because a GPU may be idle until that is done.
        """
        if len(indices) < 2:
            return list(map(function, indices))
        chunks = np.array_split(indices, min(self._thread_count, len(indices)))
        futures = [self._thread_pool.submit(list, map(function, chunk)) for chunk in chunks]
        wait(futures)  # even if one raises, because the next batch overwrites the logits
        return list(chain.from_iterable(future.result() for future in futures))

    def require_finite(self, values: Logits | np.float32) -> None:
        """Raise NonFiniteError if any of `values` is NaN or infinite."""
        if not np.isfinite(values).all():
            raise NonFiniteError

    def _decode_into_sequence(self, tokens: Tokens, sequence_id: int) -> None:
        """Decode `tokens` into sequence `sequence_id`, one ubatch at a time, without logits."""
        ubatch_tokens = self.params.ubatch_tokens
        for start in range(0, len(tokens), ubatch_tokens):
            batch = Batch()
            batch.append_branch(tokens[start : start + ubatch_tokens], start, sequence_id)
            self.decode(batch)

    def _copy_sequence(self, source_id: int, target_id: int) -> None:
        """Make sequence `target_id` share all KV cells of sequence `source_id`."""
        llama_cpp.llama_memory_seq_cp(self._memory, source_id, target_id, _UNBOUNDED, _UNBOUNDED)

    def _copy_to_lower_sequences(self, source_id: int) -> None:
        """Replace every sequence whose id is below `source_id` with a copy of that sequence."""
        for sequence_id in range(source_id):
            self.remove_sequence(sequence_id)
            self._copy_sequence(source_id, sequence_id)

    def _assign_carryover_cells(self, batch: Batch) -> None:
        """Assign the KV cells that `batch` carries over to its sequences, and free all others."""
        spare_id = self._prefix_sequence_id  # unused, because carryover implies an empty prefix
        self.remove_sequence(spare_id)
        source_id = batch.carryover_sequence_id
        max_length = batch.carryover_lengths[0]
        llama_cpp.llama_memory_seq_cp(self._memory, source_id, spare_id, 0, max_length)
        llama_cpp.llama_memory_seq_keep(self._memory, spare_id)
        for sequence_id, length in enumerate(batch.carryover_lengths):
            llama_cpp.llama_memory_seq_cp(self._memory, spare_id, sequence_id, 0, length)

    def _start_decoding(self, batch: Batch) -> None:
        """Submit `batch` to `llama_decode`, requesting logits for its `logit_targets`."""
        self._submit_batch(llama_cpp.llama_decode, batch, list(batch.logit_targets))

    def _submit_batch(
        self, llama_function: Callable[..., int], batch: Batch, output_indices: list[int] | slice
    ) -> None:
        """Pass `batch` to `llama_function`, which is `llama_decode` or `llama_encode`.

        The batch's positions are shifted past the cached prefix and passage, outputs are requested
        at `output_indices`, and `decoded_token_count` is increased. Raises ModelError if llama.cpp
        rejects the batch. A GPU may still be running on return.
        """
        native_batch = NativeBatch(batch, output_indices, len(self._prefix) + len(self._passage))
        with capture_log() as log:
            status = llama_function(self._handle, native_batch.struct)
        if status:
            raise build_llama_error(f"Could not run {self.model.path}", log.errors)
        self.decoded_token_count += len(batch.tokens)

    def _synchronize(self) -> None:
        """Wait until the submitted batch has finished, and raise if it failed."""
        with capture_log() as log:
            llama_cpp.llama_synchronize(self._handle)
        if log.errors:  # Metal only logs a failure, and leaves the previous batch's logits
            raise build_llama_error(f"Could not run {self.model.path}", log.errors)

    def _wait_for_logits(self, batch: Batch) -> Logits:
        """Wait for the submitted `batch`, and return a view of llama.cpp's logits buffer.

        If `batch` requests no logits, the array has no rows.
        """
        self._synchronize()
        shape = (len(batch.logit_targets), self._vocabulary_size)
        if not batch.logit_targets:
            return np.empty(shape, dtype=np.float32)
        pointer: Any = llama_cpp.llama_get_logits(self._handle)
        return np.ctypeslib.as_array(pointer, shape)

    def _copy_logits(self, logits: Logits) -> Logits:
        """Copy `logits` into this context's reusable buffer, and return a view of the copied rows.

        The next decode overwrites llama.cpp's only logits buffer, but not the returned view, which
        is valid until this method is called again. Reusing one buffer avoids slow page faults.
        """
        if len(self._logits_buffer) < len(logits):
            shape = (self.params.max_outputs, self._vocabulary_size)
            self._logits_buffer = np.empty(shape, np.float32)
        copy = self._logits_buffer[: len(logits)]
        stride = self._thread_count
        self.parallel_map(
            lambda start: np.copyto(copy[start::stride], logits[start::stride]), range(stride)
        )
        return copy


def compute_logprobs(logits: Logits, tokens: list[int]) -> Logits:
    """Return the log-softmax of the row `logits` over the vocabulary, at the indices `tokens`."""
    with np.errstate(invalid="ignore"):  # the caller reports NaN
        shifted = logits - logits.max()
        target_logits = shifted[tokens]
        return np.asarray(target_logits - np.log(np.exp(shifted, out=shifted).sum()))
