"""Grading of free-form replies against their gold answers."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from gguf_glue.analysis.summary import Replies
from gguf_glue.common import answer_extraction
from gguf_glue.common.digests import compute_digest
from gguf_glue.records import Outputs, TaskSample
from gguf_glue.stats.targets import FloatArray, IntArray

_MAX_REPORTED_JSON_KEYS = 30
_HASH_HEX_DIGITS = 15  # 60 bits, which fit in an int64


@dataclass(frozen=True)
class GradedAnswers:
    """One model's free-form replies to one split, with their extracted answers and grades."""

    sample: TaskSample
    outputs: Outputs

    @cached_property
    def answers(self) -> list[str | None]:
        """The normalized answer in each reply; None if it has none or reached --max-tokens.

        The text before `answer_start` and any thinking block are ignored.
        """
        outputs = self.outputs
        replies = zip(outputs["text"], outputs["answer_start"], outputs["cut_off"], strict=True)
        extract_answer = self._extractor.from_reply
        return [
            None if is_cut_off else extract_answer(answer_extraction.strip_thinking(text[start:]))
            for text, start, is_cut_off in replies
        ]

    @cached_property
    def is_correct(self) -> FloatArray:
        """1.0 for each reply whose answer is a gold answer, else 0.0."""
        pairs = zip(self.answers, self._gold_answers, strict=True)
        return np.array([answer in gold_answers for answer, gold_answers in pairs], float)

    @cached_property
    def answer_hashes(self) -> IntArray:
        """An integer for each answer. Equal answers have equal integers in every run."""
        digests = (compute_digest(answer) for answer in self.answers)
        return np.array([int(digest[:_HASH_HEX_DIGITS], 16) for digest in digests])

    @property
    def majority_baseline(self) -> float:
        """The score for always giving the most frequent gold answer."""
        counts = Counter(answer for gold_answers in self._gold_answers for answer in gold_answers)
        return 100 * max(counts.values(), default=0) / len(self._gold_answers)

    def get_gold_answer(self, example_index: int) -> str:
        """Return the accepted answers of the example at `example_index`, joined by "or".

        Text answers keep their original spelling. Numbers and JSON are normalized, so a worked
        solution gives only its final number.
        """
        if self.sample.split.answer_format == "text":
            return " or ".join(self.sample.metadata[example_index].choices)
        return " or ".join(sorted(self._gold_answers[example_index]))

    def format_answer(self, example_index: int) -> str:
        """Return an example's extracted answer for display, or the reason why it has none."""
        placeholder = "(cut off)" if self.outputs["cut_off"][example_index] else "(no answer)"
        return self.answers[example_index] or placeholder

    def grade_json_fields(self) -> dict[str, list[bool]]:
        """Return, by JSON key, whether each reply has the gold value. Empty for other formats.

        A reply is graded only on the keys of its gold object.
        """
        grades: dict[str, list[bool]] = {}
        if self.sample.split.answer_format != "json":
            return grades
        for answer, gold_answers in zip(self.answers, self._gold_answers, strict=True):
            predicted_fields = _parse_json_fields(answer)
            for key, gold_value in _parse_json_fields(min(gold_answers, default=None)).items():
                grades.setdefault(key, []).append(predicted_fields.get(key) == gold_value)
        return grades

    @property
    def _extractor(self) -> answer_extraction.AnswerExtractor:
        """The answer extractor for the split's --answers format."""
        return answer_extraction.ANSWER_EXTRACTORS[self.sample.split.answer_format]

    @cached_property
    def _gold_answers(self) -> list[set[str]]:
        """Each example's accepted answers, normalized like `answers`."""
        extract_answer = self._extractor.from_label
        return [
            {answer for answer in map(extract_answer, example.choices) if answer}
            for example in self.sample.metadata
        ]


def summarize_replies(splits: Sequence[GradedAnswers]) -> Replies:
    """Return the length, parse rate and per-key accuracy of the replies to one task's `splits`.

    Accuracy is reported for at most the 30 most frequent JSON keys.
    """
    grades_by_key: dict[str, list[bool]] = {}
    for split in splits:
        for key, grades in split.grade_json_fields().items():
            grades_by_key.setdefault(key, []).extend(grades)
    keys = sorted(grades_by_key, key=lambda key: (-len(grades_by_key[key]), key))
    first_split = splits[0].sample.split
    return Replies(
        check=first_split.answer_format,
        max_tokens=first_split.prompt.max_tokens,
        mean_tokens=fmean(count for split in splits for count in split.outputs["reply_tokens"]),
        cut_off=sum(int(split.outputs["cut_off"].sum()) for split in splits),
        parsed=fmean(answer is not None for split in splits for answer in split.answers),
        fields={key: 100 * fmean(grades_by_key[key]) for key in keys[:_MAX_REPORTED_JSON_KEYS]},
    )


def _parse_json_fields(answer: str | None) -> dict[str, str]:
    """Return each top-level value of `answer` as canonical JSON; empty unless it is an object."""
    document = json.loads(answer or "null")
    if not isinstance(document, dict):
        return {}
    return {key: answer_extraction.serialize_json(value) for key, value in document.items()}
