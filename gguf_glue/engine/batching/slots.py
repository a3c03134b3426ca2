"""Continuous batching: generate many replies at once, and refill each slot when its reply ends."""

from array import array
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gguf_glue.engine.batching.blocks import TokenBlock, Tokens
from gguf_glue.engine.batching.prefix_trees import Batch
from gguf_glue.engine.batching.sizing import BatchLimits

# Most replies are far shorter than their limit, so only this many free cells are kept per slot.
_RESERVED_KV_CELLS_PER_SLOT = 48


class KvCache(Protocol):
    """The KV cache operations that `SlotScheduler` needs."""

    def store_slot_prefix(self, prefix: Tokens) -> None:
        """Decode `prefix` into a spare sequence, replacing the prefix that was stored there."""

    def copy_slot_prefix(self, sequence_id: int) -> None:
        """Make the empty sequence `sequence_id` share the KV cells of the stored prefix."""

    def remove_sequence(self, sequence_id: int) -> None:
        """Remove `sequence_id` from all KV cells, freeing those that no other sequence shares."""


class ScheduledBatch(NamedTuple):
    batch: Batch
    example_indices: list[int]  # for each row of the batch's logits


@dataclass
class _Request:
    """One example that is waiting for a slot or running in one."""

    example: int
    prefix: Tokens
    tokens: Tokens  # what follows `prefix`: the prompt, then the tokens generated so far
    decoded_count: int = 0  # how many of `tokens` are in the KV cache
    prefix_id: int = 0  # requests with equal ids share the KV cells of their prefix


class SlotScheduler:
    """Assigns a block's examples to slots, which are sequence ids, within a budget of KV cells.

    When the KV cache overflows, the newest request is preempted, and later decoded again.
    """

    def __init__(
        self, block: TokenBlock, limits: BatchLimits, kv_cells: int, cache: KvCache
    ) -> None:
        """Queue one request per example of `block`, in order. Nothing is decoded yet.

        A prompt group's prefix is shared in `cache` only if the group has several examples.
        """
        self._limits = limits
        self._kv_cells = kv_cells
        self._cache = cache
        self._waiting: deque[_Request] = deque()
        self._running: dict[int, _Request] = {}  # by sequence id, in order of admission
        self._stored_prefix: Tokens = array("i")
        self._stored_prefix_id = 0
        for group in block.prompt_groups or [block]:
            # Storing a prefix takes a separate batch, which is wasted on a single example.
            shared_length = len(group.prefix) if len(group.prompts) > 1 else 0
            for prompt in group.prompts:
                request = _Request(
                    example=len(self._waiting),
                    prefix=group.prefix[:shared_length],
                    tokens=group.prefix[shared_length:] + prompt,
                )
                self._waiting.append(request)

    def build_next_batch(self) -> ScheduledBatch | None:
        """Fill free slots, and return a batch of every running request's undecoded tokens.

        Return None once all requests have ended. While more than `kv_cells` are in use, the newest
        requests are first preempted. Starting a request may decode its prefix. The returned tokens
        count as decoded from then on.
        """
        while self._count_used_cells() > self._kv_cells and len(self._running) > 1:
            self._release_newest_slot()
        while self._waiting and self._can_start_request(self._waiting[0]):
            self._start_request(self._waiting.popleft())
        if not self._running:
            return None
        batch = Batch()
        example_indices = []
        # llama.cpp puts a recurrent model's sequences in one ubatch only if their ids are in order.
        for sequence_id, request in sorted(self._running.items()):
            position = len(request.prefix) + request.decoded_count
            new_tokens = request.tokens[request.decoded_count :]
            batch.append_branch_with_logits(new_tokens, position, sequence_id)
            request.decoded_count = len(request.tokens)
            example_indices.append(request.example)
        return ScheduledBatch(batch, example_indices)

    def advance(self, next_tokens: dict[int, Tokens]) -> None:
        """Append `next_tokens[example]` to each running request, and end the requests without any.

        An ended request's slot and KV cells are freed.
        """
        for sequence_id, request in list(self._running.items()):
            if request.example in next_tokens:
                request.tokens += next_tokens[request.example]
            else:
                del self._running[sequence_id]
                self._cache.remove_sequence(sequence_id)

    def _count_used_cells(self) -> int:
        """Return how many KV cells are in use once the running requests are fully decoded."""
        requests = self._running.values()
        prefix_lengths = {request.prefix_id: len(request.prefix) for request in requests}
        prefix_lengths.setdefault(self._stored_prefix_id, len(self._stored_prefix))
        return sum(prefix_lengths.values()) + sum(len(request.tokens) for request in requests)

    def _can_start_request(self, request: _Request) -> bool:
        """Return whether a slot, the KV cache and the next batch have capacity for `request`.

        With nothing running, any request can start.
        """
        running_count = len(self._running)
        if running_count == 0:
            return True
        if running_count == self._limits.max_sequences:
            return False
        required_cells = len(request.tokens) + _RESERVED_KV_CELLS_PER_SLOT * (running_count + 1)
        if request.prefix != self._stored_prefix:
            required_cells += len(request.prefix)
        if self._count_used_cells() + required_cells > self._kv_cells:
            return False
        undecoded_count = sum(
            len(running.tokens) - running.decoded_count for running in self._running.values()
        )
        return undecoded_count < self._limits.max_tokens

    def _start_request(self, request: _Request) -> None:
        """Give `request` the lowest free sequence id, with its prefix in the KV cache."""
        if request.prefix != self._stored_prefix:
            self._stored_prefix = request.prefix
            self._stored_prefix_id += 1
            self._cache.store_slot_prefix(request.prefix)
        sequence_id = min(set(range(len(self._running) + 1)) - self._running.keys())
        self._cache.copy_slot_prefix(sequence_id)
        request.prefix_id = self._stored_prefix_id
        self._running[sequence_id] = request

    def _release_newest_slot(self) -> None:
        """Preempt the newest request: free its KV cells, and put it first in the waiting queue."""
        sequence_id, request = self._running.popitem()
        self._cache.remove_sequence(sequence_id)
        request.decoded_count = 0
        self._waiting.appendleft(request)
