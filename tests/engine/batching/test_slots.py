"""The slot scheduler, checked against a model of llama.cpp's unified KV cache."""

from array import array
from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.engine.batching.sizing import BatchLimits
from gguf_glue.engine.batching.slots import SlotScheduler

PREFIX_SEQUENCE = "prefix"


@dataclass(eq=False)
class KvCell:
    """Compares by identity, so that a cell shared by several sequences counts once."""

    token: int


class FakeKvCache:
    def __init__(self):
        self.cells_by_sequence = {PREFIX_SEQUENCE: []}
        self.prefix_decode_count = 0

    def store_slot_prefix(self, prefix):
        self.cells_by_sequence[PREFIX_SEQUENCE] = [KvCell(token) for token in prefix]
        if prefix:
            self.prefix_decode_count += 1

    def copy_slot_prefix(self, sequence_id):
        assert sequence_id not in self.cells_by_sequence
        self.cells_by_sequence[sequence_id] = list(self.cells_by_sequence[PREFIX_SEQUENCE])

    def remove_sequence(self, sequence_id):
        del self.cells_by_sequence[sequence_id]

    def decode_batch(self, batch):
        """Store the tokens of `batch`, and return the tokens that each row of logits attends to."""
        for token, position, sequence_id in zip(
            batch.tokens, batch.positions, batch.first_sequence_ids, strict=True
        ):
            assert position == len(self.cells_by_sequence[sequence_id])
            self.cells_by_sequence[sequence_id].append(KvCell(token))
        return [
            [cell.token for cell in self.cells_by_sequence[batch.first_sequence_ids[index]]]
            for index in batch.logit_targets
        ]

    def count_used_cells(self):
        return len(set().union(*self.cells_by_sequence.values()))


def build_prompt_group(prefix, prompts):
    """Return the block of one prompt variant, from lists of token ids."""
    return TokenBlock(
        prefix=array("i", prefix),
        prompts=[array("i", prompt) for prompt in prompts],
        answers=[[] for _ in prompts],
    )


@st.composite
def draw_tokens(draw, min_length, max_length):
    """Draw token ids with a uniformly distributed length. `st.lists` favours short ones."""
    length = draw(st.integers(min_length, max_length))
    return list(draw(st.binary(min_size=length, max_size=length)))


PROMPT_GROUPS = st.builds(
    build_prompt_group,
    prefix=draw_tokens(5, 40),
    prompts=st.lists(draw_tokens(1, 30), min_size=1, max_size=8),
)


def simulate_generation(groups, reply_lengths, slot_count, kv_cells, cache):
    """Generate replies of `reply_lengths` in `cache`, and return each batch's example count.

    Asserts at every step that each example attends to exactly its tokens, within the limits.
    """
    limits = BatchLimits(max_tokens=10_000, max_sequences=slot_count)
    scheduler = SlotScheduler(TokenBlock.concatenate(groups), limits, kv_cells, cache)
    expected_tokens = [list(group.prefix + prompt) for group in groups for prompt in group.prompts]
    remaining_replies = [list(range(length)) for length in reply_lengths]
    finished_examples = []
    example_counts = []
    while scheduled := scheduler.build_next_batch():
        batch, examples = scheduled
        assert cache.decode_batch(batch) == [expected_tokens[example] for example in examples]
        assert cache.count_used_cells() <= kv_cells
        assert max(batch.first_sequence_ids) < slot_count
        next_tokens = {}
        for example in examples:
            if remaining_replies[example]:
                token = remaining_replies[example].pop()
                next_tokens[example] = array("i", [token])
                expected_tokens[example].append(token)
            else:
                finished_examples.append(example)
        scheduler.advance(next_tokens)
        example_counts.append(len(examples))
    assert sorted(finished_examples) == list(range(len(expected_tokens)))
    return example_counts


@given(
    groups=st.lists(PROMPT_GROUPS, min_size=1, max_size=4),
    slot_count=st.integers(1, 8),
    kv_cells=st.sampled_from([300, 500, 5000]),
    data=st.data(),
)
def test_each_example_attends_to_its_tokens_and_the_kv_cache_never_overflows(
    groups, slot_count, kv_cells, data
):
    reply_lengths = [
        data.draw(st.sampled_from([150, 3, 0])) for group in groups for _ in group.prompts
    ]
    simulate_generation(groups, reply_lengths, slot_count, kv_cells, FakeKvCache())


def test_freed_slot_is_refilled_at_once_and_each_prefix_is_decoded_once():
    groups = [
        build_prompt_group([1] * 20, [[10 + index] * (1 + index) for index in range(5)]),
        build_prompt_group([2] * 30, [[20 + index] * (9 - index) for index in range(6)]),
    ]
    # One slot serves the long reply for 40 steps, while the other serves ten of 4 steps each.
    reply_lengths = [39] + [3] * 10
    cache = FakeKvCache()
    example_counts = simulate_generation(
        groups, reply_lengths, slot_count=2, kv_cells=5000, cache=cache
    )
    assert example_counts == [2] * 40
    assert cache.prefix_decode_count == 2
