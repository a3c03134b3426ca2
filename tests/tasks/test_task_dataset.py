"""The schedule of rows and prompt variants in a sample."""

import random
from collections import Counter

import pytest
from data_files import load_sample, write_rows, write_text
from hypothesis import given, settings
from hypothesis import strategies as st

from gguf_glue import GlueError
from gguf_glue.tasks.task_dataset import build_eval_set

TASK_FILE = """
data: {file: rows.jsonl}
group_by: topic
labels: [cold, warm]
templates:
  default:
    instruction: ["Say {{ answers.cold }} or {{ answers.warm }}.", Sort it.]
    example: ["A {{ text }}", "B {{ text }}"]
    answers: [{cold: c, warm: w}, {cold: C, warm: W}]
worked_examples:
  rows: [{text: ice, label: cold}, {text: tea, label: warm}, {text: fog, label: cold}]
"""


def write_task(topics, content=TASK_FILE):
    """Write a task file and its data, with one row per item of `topics`, and return its name."""
    rows = [
        {"text": f"row {index}", "topic": topic, "label": ["cold", "warm"][index % 2]}
        for index, topic in enumerate(topics)
    ]
    write_rows(rows, "rows.jsonl")
    return write_text(content, "task.yaml")


@pytest.mark.parametrize("wordings", ["all", 1])
@settings(max_examples=15)
@given(row_count=st.integers(2, 1200), limit=st.integers(1, 800), seed=st.integers(0, 1000))
def test_sample_has_complete_groups_and_is_prefix_of_larger_samples(
    wordings, row_count, limit, seed
):
    topics = random.Random(seed).choices(range(400), k=row_count)
    name = write_task(topics)
    full_sample = load_sample(name, seed=seed, wordings=wordings)
    sample = load_sample(name, seed=seed, wordings=wordings, limit=limit)
    assert sorted(full_sample.row_indices) == list(range(row_count))
    assert sample == full_sample.take_first(len(sample)) == full_sample.apply_limit(limit)

    topic_counts = Counter(topics[index] for index in sample.row_indices)
    assert all(count == topics.count(topic) for topic, count in topic_counts.items())
    last_group_size = topic_counts[topics[sample.row_indices[-1]]]
    assert len(sample) - last_group_size < limit
    assert len(sample) >= min(limit, row_count)

    sequential_sample = load_sample(name, is_comparison=True, seed=seed, wordings=wordings)
    common_prefix = full_sample.take_first(len(sequential_sample))
    assert sequential_sample.take_first(len(full_sample)) == common_prefix


def test_sample_depends_on_seed_and_is_not_the_first_rows(glue_data):
    def sample_rows(seed):
        sample = load_sample("sst2", data=glue_data, limit=50, seed=seed, wordings="all")
        return set(sample.row_indices)

    assert sample_rows(0) == sample_rows(0) != sample_rows(1)
    assert max(sample_rows(0)) > 500


def test_examples_with_equal_premise_share_a_group(glue_data):
    sample = build_eval_set({"tasks": "mnli", "data": glue_data}).task_samples[0]
    premises = [text.partition("\n")[0] for text in sample.inputs]
    assert len(set(zip(premises, sample.group_ids, strict=True))) == len(set(premises)) == 10


def test_variant_has_25_examples_with_one_layout_and_one_answer_set():
    name = write_task(range(1010))
    sample = load_sample(name, wordings="all")
    assert list(Counter(sample.variant_indices).values()) == [25] * 39 + [35]
    for variant_index, text in zip(sample.variant_indices, sample.inputs, strict=True):
        prompt = sample.prompts[variant_index]
        cold, warm = prompt.answers
        layout = text[0]
        assert prompt.instruction in (f"Say {cold} or {warm}.", "Sort it.")
        assert sorted(prompt.fewshot_examples) == [
            (f"{layout} fog", cold),
            (f"{layout} ice", cold),
            (f"{layout} tea", warm),
        ]
    assert len({prompt.instruction for prompt in sample.prompts}) == 3
    assert len({prompt.fewshot_examples for prompt in sample.prompts}) > 12
    assert load_sample(name, wordings="all", seed=1).prompts != sample.prompts


def test_fewer_shots_are_drawn_from_all_fewshot_examples():
    prompts = load_sample(write_task(range(500)), wordings="all", shots=1).prompts
    assert {len(prompt.fewshot_examples) for prompt in prompts} == {1}
    texts = {text.split()[1] for prompt in prompts for text, _ in prompt.fewshot_examples}
    assert texts == {"ice", "tea", "fog"}


def test_single_variant_uses_first_of_each_alternative():
    (prompt,) = load_sample(write_task(range(300)), is_comparison=True, wordings="1").prompts
    assert prompt.instruction == "Say c or w."
    assert prompt.fewshot_examples == (("A ice", "c"), ("A tea", "w"), ("A fog", "c"))


def test_template_without_alternatives_has_one_variant_and_literal_instruction():
    content = "data: {file: rows.jsonl}\ntemplates: {default: {instruction: '{{ x }}', example: t}}"
    sample = load_sample(write_task(range(100), content), is_comparison=True, wordings="all")
    assert [prompt.instruction for prompt in sample.prompts] == ["{{ x }}"]
    assert len(sample) == 100


def test_tasks_get_equal_variant_counts_and_small_task_repeats_its_rows(glue_data):
    eval_set = build_eval_set({"data": glue_data}, is_comparison=True)
    for stage, variant_count in zip(eval_set.stages, (4, 8, 16, 32), strict=True):
        for task_name in stage.task_names:
            samples = stage.get_task_samples(task_name)
            assert sum(len(sample.prompts) for sample in samples) == variant_count
    (rte,) = eval_set.get_task_samples("rte")
    assert Counter(rte.row_indices) == dict.fromkeys(range(30), 32)
    assert len(set(zip(rte.row_indices, rte.variant_indices, strict=True))) == len(rte)


@pytest.mark.parametrize(
    ("old", "new", "pattern"),
    [
        ("answers.warm", "answers.hot", r"templates\.default\.instruction: .*'hot'"),
        ("{cold: C, warm: W}", "{cold: C}", r"templates\.default\.answers: .*cold, warm"),
        ("{cold: C, warm: W}", "{cold: C, warm: C}", r"templates\.default\.answers: .*distinct"),
        ('["A {{ text }}", "B {{ text }}"]', "[]", r"templates\.default\.example: .*at least 1"),
    ],
)
def test_error_in_any_alternative_names_its_key(old, new, pattern):
    with pytest.raises(GlueError, match=pattern):
        load_sample(write_task(range(10), TASK_FILE.replace(old, new)), wordings="all")
