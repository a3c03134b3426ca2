"""Pack a block into batches, each a prefix tree in which sequences share their common tokens."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from gguf_glue.engine.batching.blocks import TokenBlock, Tokens, get_common_prefix_length
from gguf_glue.engine.batching.sizing import MAX_OUTPUTS, BatchLimits

# These are built per answer or per token, where a NamedTuple is several times slower than a tuple.
LogitTarget = tuple[int, int, int]  # (example index, answer index, the token to be predicted)
_AnswerId = tuple[int, int]  # (example index, answer index)
_Path = tuple[Tokens, list[_AnswerId]]  # (a sequence's tokens, the answers that they predict)


def _create_int_array() -> "array[int]":
    return array("i")


@dataclass
class Batch:
    """A prefix tree in depth-first order. Each path from a root is one llama.cpp sequence.

    Paths are added in sorted order, so the ids of the sequences that share a token are consecutive:
    token i belongs to `sequence_counts[i]` sequences, starting at `first_sequence_ids[i]`.
    """

    tokens: Tokens = field(default_factory=_create_int_array)
    # Counted from the end of the prefix and passage that the context has cached.
    positions: "array[int]" = field(default_factory=_create_int_array)
    first_sequence_ids: "array[int]" = field(default_factory=_create_int_array)
    sequence_counts: "array[int]" = field(default_factory=_create_int_array)
    examples: list[int] = field(default_factory=list)  # by sequence id, one of its example indices
    # Has a key for the index of each token that outputs logits.
    logit_targets: dict[int, list[LogitTarget]] = field(default_factory=dict)
    # For each of the first sequences, how many leading KV cells it reuses from the previous batch.
    carryover_lengths: list[int] = field(default_factory=list)
    carryover_sequence_id: int = 0  # the source of those cells: the previous batch's last sequence

    def append_branch(self, tokens: Tokens, position: int, sequence: int, owners: int = 1) -> range:
        """Append `tokens` at consecutive positions from `position`, and return their indices.

        They belong to `owners` consecutive sequences, the first of which has the id `sequence`.
        """
        start = len(self.tokens)
        self.tokens += tokens
        self.positions.extend(range(position, position + len(tokens)))
        self.first_sequence_ids += array("i", [sequence]) * len(tokens)
        self.sequence_counts += array("i", [owners]) * len(tokens)
        return range(start, len(self.tokens))

    def append_branch_with_logits(self, tokens: Tokens, position: int, sequence: int) -> None:
        """Append `tokens` to `sequence` from `position`, and request logits for the last one."""
        indices = self.append_branch(tokens, position, sequence)
        self.logit_targets[indices[-1]] = []

    def append_batch(self, other: "Batch", example: int) -> None:
        """Append the sequences of `other` under new ids, assigning all of them to `example`."""
        index_offset = len(self.tokens)
        id_offset = len(self.examples)
        for index, targets in other.logit_targets.items():
            self.logit_targets[index_offset + index] = [
                (example, answer_index, token) for _, answer_index, token in targets
            ]
        self.tokens += other.tokens
        self.positions += other.positions
        self.first_sequence_ids.extend(id_offset + first for first in other.first_sequence_ids)
        self.sequence_counts += other.sequence_counts
        self.examples += [example] * len(other.examples)

    def get_target_tokens(self) -> list[list[int]]:
        """Return, for each row of the batch's logits, the answer tokens that the row predicts."""
        return [
            [token for _, _, token in self.logit_targets[index]]
            for index in sorted(self.logit_targets)
        ]


def plan_scoring(block: TokenBlock, limits: BatchLimits) -> Iterator[Batch]:
    """Yield batches within `limits` whose logits predict every token of every answer in `block`.

    With `limits.supports_trees`, sequences share their common tokens. Otherwise they are sorted
    longest first, and padded to equal length within a batch. `block.prefix` is not included.
    """
    if not limits.supports_trees:
        paths = _sort_longest_first(_iter_unshared_paths(block))
        return _pack_paths(block, paths, limits, pad=True)
    # An answer's last token is only predicted. A one-token answer needs no copy of its prompt.
    answer_paths = sorted(
        (prompt + answer[:-1] if len(answer) > 1 else prompt, example, answer_index)
        for example, prompt in enumerate(block.prompts)
        for answer_index, answer in enumerate(block.answers[example])
    )
    distinct_paths = (
        (tokens, [(example, answer_index) for _, example, answer_index in duplicates])
        for tokens, duplicates in groupby(answer_paths, key=itemgetter(0))
    )
    return _pack_paths(block, distinct_paths, limits)


def plan_prompts(block: TokenBlock, limits: BatchLimits) -> Iterator[Batch]:
    """Yield batches within `limits` that output the logits after each prompt of `block`.

    Each prompt gets a separate sequence, with KV cells reserved for the longest reply. Prompts are
    reordered, so `Batch.examples` gives each sequence's example index.
    """
    paths = [(prompt, [(example, 0)]) for example, prompt in enumerate(block.prompts)]
    sorted_paths = sorted(paths) if limits.supports_trees else _sort_longest_first(paths)
    return _pack_paths(block, sorted_paths, limits, reserved_tokens=block.max_decoded_reply_tokens)


def _iter_unshared_paths(block: TokenBlock) -> Iterator[_Path]:
    """Yield the fewest unbranched paths that predict all answers of each example in `block`.

    A path is (prompt + an answer without its last token, the (example, answer) index pairs that
    those tokens predict).
    """
    for example, (prompt, answers) in enumerate(zip(block.prompts, block.answers, strict=True)):
        paths: list[_Path] = []
        for answer_index, answer in sorted(enumerate(answers), key=lambda item: -len(item[1])):
            tokens = prompt + answer[:-1]
            for longer_tokens, answer_ids in paths:
                if longer_tokens[: len(tokens)] == tokens:
                    answer_ids.append((example, answer_index))
                    break
            else:
                paths.append((tokens, [(example, answer_index)]))
        yield from paths


def _sort_longest_first(paths: Iterable[_Path]) -> list[_Path]:
    return sorted(paths, key=lambda path: -len(path[0]))


def _pack_paths(
    block: TokenBlock,
    paths: Iterable[_Path],
    limits: BatchLimits,
    reserved_tokens: int = 0,
    pad: bool = False,
) -> Iterator[Batch]:
    """Yield batches within `limits` that hold `paths` in order, each path as one sequence.

    `reserved_tokens` per sequence count towards `limits.max_tokens`. A path that exceeds the limits
    by itself gets a separate batch. With `pad`, every sequence is padded to the length of its
    batch's first, because llama.cpp ends a recurrent model's ubatch wherever a sequence ends. With
    `limits.supports_trees`, consecutive paths share their common prefix, and with
    `limits.allow_carryover` they do so across batches. Logits are requested for each answer token
    that a path predicts.
    """
    batch = Batch()
    previous_tokens = _create_int_array()
    carryover_length = 0  # how many of the path's leading tokens an earlier batch decoded
    path_indices: list[int] = []  # the batch index of each of the path's other tokens
    for tokens, answer_ids in paths:
        sequence_id = len(batch.examples)
        shared_length = 0
        if limits.supports_trees:
            shared_length = get_common_prefix_length(previous_tokens, tokens)
        carryover_length = min(carryover_length, shared_length)
        padding_length = max(len(previous_tokens) - len(tokens), 0) if pad else 0

        new_token_count = len(tokens) - shared_length + padding_length
        token_count = len(batch.tokens) + new_token_count + reserved_tokens * (sequence_id + 1)
        new_output_count = max(len(block.answers[example][index]) for example, index in answer_ids)
        exceeds_limits = (
            token_count > limits.max_tokens
            or sequence_id == limits.max_sequences
            or len(batch.logit_targets) + new_output_count > MAX_OUTPUTS
        )
        # The last token of a prompt outputs logits, so it must be decoded in this batch.
        max_carryover_length = min(len(block.prompts[example]) for example, _ in answer_ids) - 1
        if sequence_id > 0 and (exceeds_limits or carryover_length > max_carryover_length):
            yield batch
            batch = Batch(carryover_sequence_id=sequence_id - 1)
            sequence_id = 0
            padding_length = 0
            carryover_length = (
                min(shared_length, max_carryover_length) if limits.allow_carryover else 0
            )
            shared_length = carryover_length

        if carryover_length:
            batch.carryover_lengths.append(carryover_length)
        padded_tokens = tokens + tokens[-1:] * padding_length if padding_length else tokens
        shared_in_batch = shared_length - carryover_length
        for index in path_indices[:shared_in_batch]:
            batch.sequence_counts[index] += 1
        path_indices[shared_in_batch:] = batch.append_branch(
            padded_tokens[shared_length:], shared_length, sequence_id
        )
        first_example, _ = answer_ids[0]
        batch.examples.append(first_example)
        for example, answer_index in answer_ids:
            # A token is predicted by the logits of the token before it.
            output_indices = path_indices[len(block.prompts[example]) - 1 - carryover_length :]
            answer = block.answers[example][answer_index]
            for index, token in zip(output_indices, answer, strict=False):
                batch.logit_targets.setdefault(index, []).append((example, answer_index, token))
        previous_tokens = padded_tokens
    yield batch
