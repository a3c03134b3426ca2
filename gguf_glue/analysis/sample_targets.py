"""Conversion of a task sample to the `Targets` arrays that the statistics take."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from gguf_glue.records import EvalSet, ExampleMetadata, TaskSample, serialize_input
from gguf_glue.stats.targets import MIN_VARIANTS_FOR_CLUSTERING, ChoiceCredit, Targets

_FREE_FORM_CLASS_COUNT = 2  # a free-form reply is incorrect (0) or correct (1)
_DELETE_PUNCTUATION = str.maketrans("", "", string.punctuation)


def build_targets(sample: TaskSample, eval_set: EvalSet) -> Targets:
    """Return the gold labels, metrics and cluster structure of `sample` as arrays.

    `eval_set` holds `sample`. It supplies the confidence level and the task's number of prompt
    variants, which decides whether intervals are clustered by variant.
    """
    split = sample.split
    has_per_example_choices = not split.labels and not split.answer_format
    credit = _compute_choice_credit(sample.metadata) if has_per_example_choices else None
    if credit:
        class_count = credit.accuracy.shape[1]
    elif split.label_values:
        class_count = 0
    else:
        class_count = len(split.labels) or _FREE_FORM_CLASS_COUNT
    unit_ids = [example.unit for example in sample.metadata]
    task_variant_count = sum(len(s.prompts) for s in eval_set.get_task_samples(split.task_name))
    return Targets(
        gold=np.array(sample.gold, dtype=np.float64),
        group_ids=np.array(sample.group_ids, dtype=np.intp),
        variant_indices=np.array(sample.variant_indices, dtype=np.intp),
        metrics=split.metrics,
        class_count=class_count,
        unit_ids=np.array(unit_ids, dtype=np.intp) if unit_ids else None,
        choice_credit=credit,
        label_values=np.array(split.label_values) if split.label_values else None,
        is_choice_order_visible=not credit or _is_choice_order_visible(sample),
        repeats_per_example=len(sample) / _count_distinct_examples(sample),
        is_clustered_by_variant=(
            task_variant_count >= MIN_VARIANTS_FOR_CLUSTERING and len(sample.prompts) > 1
        ),
        confidence_level=eval_set.confidence_level,
    )


def _is_choice_order_visible(sample: TaskSample) -> bool:
    """Return whether every example's input contains all of its choices, in order."""
    for example_input, metadata in zip(sample.inputs, sample.metadata, strict=True):
        text = serialize_input(example_input)
        offset = 0
        for choice in metadata.choices:
            offset = text.find(choice, offset)
            if offset < 0:
                return False
    return True


def _count_distinct_examples(sample: TaskSample) -> int:
    """Return the number of examples in `sample`, not counting duplicates and repeats.

    Rendered inputs are comparable only within a prompt variant, so each group of related rows
    contributes its largest number of distinct examples in any one variant.
    """
    choices = (example.choices for example in sample.metadata)  # empty if there is no metadata
    examples = set(zip_longest(sample.group_ids, sample.variant_indices, sample.inputs, choices))
    cell_sizes = Counter((group_id, variant_index) for group_id, variant_index, _, _ in examples)
    group_sizes: dict[int, int] = {}
    for (group_id, _), cell_size in cell_sizes.items():
        group_sizes[group_id] = max(cell_size, group_sizes.get(group_id, 0))
    return sum(group_sizes.values())


def _compute_choice_credit(examples: Sequence[ExampleMetadata]) -> ChoiceCredit:
    """Return the accuracy, exact match and token F1 that each choice of each example earns."""
    choice_counts = np.array([len(example.choices) for example in examples], dtype=np.intp)
    accuracy, exact_match, token_f1 = np.zeros((3, len(examples), choice_counts.max()))
    for example_index, example in enumerate(examples):
        accuracy[example_index, list(example.correct_choices)] = 1
        choice_tokens = [_tokenize_answer(choice) for choice in example.choices]
        gold_answers = [choice_tokens[index] for index in example.correct_choices]
        for choice_index, tokens in enumerate(choice_tokens):
            exact_match[example_index, choice_index] = tokens in gold_answers
            token_f1[example_index, choice_index] = max(
                (_compute_token_f1(tokens, gold_tokens) for gold_tokens in gold_answers), default=0
            )
    return ChoiceCredit(choice_counts, accuracy, exact_match, token_f1)


def _tokenize_answer(answer: str) -> list[str]:
    """Return the lowercase words without punctuation and articles, as in ReCoRD and SQuAD."""
    return re.sub(r"\b(a|an|the)\b", " ", answer.lower().translate(_DELETE_PUNCTUATION)).split()


def _compute_token_f1(predicted_tokens: list[str], gold_tokens: list[str]) -> float:
    """Return SQuAD's F1 of two bags of tokens, from 0 to 1. Two empty answers score 1."""
    if set(predicted_tokens).isdisjoint(gold_tokens):
        return float(predicted_tokens == gold_tokens)
    shared_count = (Counter(predicted_tokens) & Counter(gold_tokens)).total()
    return 2 * shared_count / (len(predicted_tokens) + len(gold_tokens))
