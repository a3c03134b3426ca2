"""Parsing and validation of task files."""

import re
from contextlib import suppress

import pytest
import yaml
from data_files import (
    INLINE_DATA,
    load_sample,
    load_task_file_sample,
    read_documented_task_file,
    sort_by_row,
    write_text,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from gguf_glue import GlueError

TEMPLATE = "templates: {default: {example: '{{ text }}', answers: {yes: on, no: off}}}\n"
# Strings that standard YAML does not read as text unless they are quoted.
SPECIAL_LABELS = ["yes", "no", "off", "1e3", "010", "a: b", "#1", "café"]
SPECIAL_INSTRUCTIONS = [*SPECIAL_LABELS, "{{ x }}", "a\nb", "*"]
SPECIAL_TEXTS = [*SPECIAL_INSTRUCTIONS, "null"]
VALID_TASK_FILE = (
    f"{INLINE_DATA}labels: [no, yes]\ngroup_by: text\nmetrics: [f1]\n{TEMPLATE}"
    + INLINE_DATA.replace("data", "worked_examples")
)
VALID_TOKENS = re.findall(r"\w+|\W", VALID_TASK_FILE)


def test_bare_yes_and_no_are_text():
    sample = load_task_file_sample(f"{INLINE_DATA}labels: [no, yes]\n{TEMPLATE}")
    assert sample.split.labels == ("no", "yes")
    assert sample.split.prompt.answers == ("off", "on")
    assert sort_by_row(sample, sample.gold) == [1, 0]


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        (f"{INLINE_DATA}lables: [a, b]", "lables: .*`labels`"),
        (f"{INLINE_DATA}worked_exmples: x", "worked_exmples: .*`worked_examples`"),
        ("data: {fil: a.csv}", r"data\.fil: .*`file`"),
        (f"{INLINE_DATA}templates: {{default: {{exmple: x}}}}", r"templates\.default\.exmple: Unk"),
        (f"{INLINE_DATA}templates: {{default: {{cue: x}}}}", r"default\.example: .*required"),
        ("title: x", "data: .*required"),
        ("data: {repo: a/b}", "data: .*`split`"),
        ("data: {file: absent.csv}", r"absent\.csv does not exist"),
        (f"{INLINE_DATA}metrics: [acc]", "metrics: .*'accuracy', 'f1'"),
        (f"{INLINE_DATA}metrics: [pearson]", "metrics: .*accuracy, exact_match"),
        (f"{INLINE_DATA}labels: [yes, maybe]", "'no' at row 1"),
        (
            f"{INLINE_DATA}labels: [yes, no, maybe]\n{TEMPLATE}",
            r"default\.answers: .*yes, no, maybe",
        ),
        (INLINE_DATA + TEMPLATE.replace("text", "txet"), "example: 'txet' .*text, label"),
        (
            INLINE_DATA + TEMPLATE.replace("}}'", "'"),
            r"templates\.default\.example: unexpected end",
        ),
        (INLINE_DATA + TEMPLATE.replace("text", "text.__class__.__mro__"), "unsafe"),
        (f"{INLINE_DATA}group_by: topic", "group_by: 'topic' is undefined"),
        (f"{INLINE_DATA}group_by: '[text, topic]'", "group_by: 'topic' is undefined"),
        (f"{INLINE_DATA}fields: [body]", "no 'body' column"),
        (f"{INLINE_DATA}categories: [topic]", "no 'topic' column"),
        (f"{INLINE_DATA}title: a\ntitle: b", "line 3: `title`"),
        (f"{INLINE_DATA}title: a: b", "line 2: mapping values"),
        (f"{INLINE_DATA}extends: mnil", "'mnil'.*'mnli'"),
        ("- a list", "not a task file"),
    ],
)
def test_error_names_the_key_and_the_fix(content, pattern):
    with pytest.raises(GlueError, match=pattern):
        load_task_file_sample(content)


@pytest.mark.parametrize("key", ["fewshot_examples", "answer_format", "file_name", "notes"])
def test_internal_attribute_name_is_not_a_key(key):
    with pytest.raises(GlueError, match=f"{key}: Unknown key"):
        load_task_file_sample(f"{INLINE_DATA}{key}: text")


def test_extends_applies_builtin_task_to_user_file():
    write_text("premise,hypothesis,label\nIce,Cold,Neutral\nFire,Cold,2.0", "mine.csv")
    sample = load_task_file_sample("extends: mnli\ndata: {file: mine.csv}")
    assert sort_by_row(sample, sample.gold) == [1, 2]


def test_documented_task_file_reads_csv():
    write_text(
        "Subject,Body,Team\nLate,Where is it?,Shipping\nBill,Too high,billing", "tickets.csv"
    )
    sample = load_task_file_sample(read_documented_task_file("tickets.yaml"))
    assert sort_by_row(sample, sample.gold) == [1, 0]
    assert len(sample.split.prompt.fewshot_examples) == 1


@given(
    labels=st.lists(st.sampled_from(SPECIAL_LABELS), min_size=3, max_size=3, unique=True),
    answers=st.lists(st.sampled_from(SPECIAL_TEXTS), min_size=3, max_size=3, unique=True),
    instruction=st.sampled_from(SPECIAL_INSTRUCTIONS),
    examples=st.lists(
        st.tuples(st.sampled_from(SPECIAL_TEXTS), st.integers(0, 2)), min_size=1, max_size=6
    ),
    style=st.fixed_dictionaries(
        {
            "default_flow_style": st.sampled_from([True, False, None]),
            "default_style": st.sampled_from([None, '"', "'", "|"]),
            "line_break": st.sampled_from(["\n", "\r\n"]),
            "indent": st.sampled_from([2, 4]),
            "explicit_start": st.booleans(),
        }
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_task_does_not_depend_on_yaml_style(
    labels, answers, instruction, examples, style, encoding
):
    template = {
        "instruction": instruction,
        "example": "<{{ text }}>",
        "answers": dict(zip(labels, answers, strict=True)),
    }
    content = {
        "data": {"rows": [{"text": text, "label": labels[gold]} for text, gold in examples]},
        "labels": labels,
        "templates": {"default": template},
    }
    name = write_text(yaml.dump(content, allow_unicode=True, **style), "task.yaml", encoding)
    sample = load_sample(name, wordings="all")
    assert sample.split.prompt.instruction == instruction
    assert list(sample.split.prompt.answers) == answers
    assert sort_by_row(sample, sample.inputs) == [f"<{text}>" for text, _ in examples]
    assert sort_by_row(sample, sample.gold) == [gold for _, gold in examples]


def test_mutation_base_file_is_valid():
    assert len(load_task_file_sample(VALID_TASK_FILE)) == 2


@settings(max_examples=600)
@given(
    replacements=st.dictionaries(
        keys=st.integers(0, len(VALID_TOKENS) - 1),
        values=st.sampled_from([*VALID_TOKENS, *SPECIAL_TEXTS, "", "[]", "{}"]),
        min_size=1,
        max_size=2,
    )
)
def test_mutated_task_file_loads_or_raises_glue_error(replacements):
    content = "".join(replacements.get(index, token) for index, token in enumerate(VALID_TOKENS))
    with suppress(GlueError):
        assert load_task_file_sample(content).inputs
