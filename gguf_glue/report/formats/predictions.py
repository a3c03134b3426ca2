"""Render each example's prediction as a JSON line, or as a row of a data frame."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gguf_glue.analysis.predictions import Predictions, RunPredictions
from gguf_glue.common.output_files import OutputFile
from gguf_glue.records import TaskSample, format_display_text

_BITS_TO_WHITESPACE = bytes.maketrans(b"01", b" \t")
_BITS_PER_HEX_DIGIT = 4


class _ScoredExample(NamedTuple):
    """One model's prediction for one example."""

    model_name: str
    sample: TaskSample
    predictions: Predictions
    example_index: int  # into `sample` and `predictions`


def create_predictions_file(path: Path) -> OutputFile:
    """Return the unwritten output file for --predictions."""
    return OutputFile(path, "predictions file", _encode_checksum_as_whitespace)


def _encode_checksum_as_whitespace(checksum: str) -> bytes:
    """Return the bits of `checksum` as spaces and tabs, followed by a newline.

    JSON readers skip whitespace, whereas an extra key would break some of them.
    """
    bit_count = _BITS_PER_HEX_DIGIT * len(checksum)
    return f"{int(checksum, 16):0{bit_count}b}\n".encode().translate(_BITS_TO_WHITESPACE)


def iter_json_lines(runs: Sequence[RunPredictions]) -> Iterator[bytes]:
    """Yield an encoded JSON object per model and example, with newlines between them.

    The last has no newline after it, because the file's checksum trailer ends that line.
    """
    separator = ""
    for example in _iter_examples(runs):
        yield (separator + json.dumps(_build_json_record(example))).encode()
        separator = "\n"


def iter_table_rows(runs: Sequence[RunPredictions]) -> Iterator[dict[str, object]]:
    """Yield a dict per model and example, as the rows of a data frame.

    Each has the example's identifiers and input text, the labels by name, `right`, `confidence`
    and, if the answer was generated, the `reply`.
    """
    for example in _iter_examples(runs):
        _, sample, predictions, index = example
        row = {
            **_build_identifier_fields(example),
            "text": format_display_text(sample.inputs[index]),
            **_build_label_fields(example),
            "right": not predictions.is_wrong[index],
            "confidence": None if predictions.confidence is None else predictions.confidence[index],
        }
        if "text" in predictions.outputs:
            row["reply"] = predictions.outputs["text"][index]
        yield row


def _iter_examples(runs: Sequence[RunPredictions]) -> Iterator[_ScoredExample]:
    """Yield every example of `runs`: by model, then by split, then in the data's row order."""
    for run_predictions in runs:
        model_name = run_predictions.run.model.name
        for sample, predictions in run_predictions.get_splits():
            for index in sorted(range(len(sample)), key=sample.row_indices.__getitem__):
                yield _ScoredExample(model_name, sample, predictions, index)


def _build_json_record(example: _ScoredExample) -> dict[str, object]:
    """Return the object that --predictions writes for `example`.

    It has the identifiers, the gold and predicted values and label names, and `logprobs` or None.
    Generated `text` and per-example `choices` are added where they exist. A graded free-form reply
    has answer strings as its values, and adds `right` and `cut_off`.
    """
    _, sample, predictions, index = example
    if graded := predictions.graded_answers:
        return {
            **_build_identifier_fields(example),
            "gold": graded.get_gold_answer(index),
            "predicted": graded.answers[index],
            **_build_label_fields(example),
            "logprobs": None,
            "text": predictions.outputs["text"][index],
            "right": bool(graded.is_correct[index]),
            "cut_off": bool(predictions.outputs["cut_off"][index]),
        }
    number_type = float if sample.split.label_values else int
    choices = sample.get_choices(index)
    logprobs = predictions.logprobs
    record = {
        **_build_identifier_fields(example),
        "gold": number_type(sample.gold[index]),
        "predicted": number_type(predictions.raw_predictions[index]),
        **_build_label_fields(example),
        "logprobs": None if logprobs is None else logprobs[index, : len(choices)].tolist(),
    }
    if "text" in predictions.outputs:
        record["text"] = predictions.outputs["text"][index]
    if not sample.split.labels:
        record["choices"] = choices
    return record


def _build_identifier_fields(example: _ScoredExample) -> dict[str, object]:
    """Return the model, the split, the row, any id and the prompt variant of `example`."""
    model_name, sample, _, index = example
    fields: dict[str, object] = {
        "model": model_name,
        "task": sample.split.name,
        "row": sample.row_indices[index],
    }
    if sample.row_ids:
        fields["id"] = sample.row_ids[index]
    fields["wording"] = sample.variant_indices[index]
    return fields


def _build_label_fields(example: _ScoredExample) -> dict[str, object]:
    """Return the gold, predicted and calibrated label names; if unlabelled, only the predicted.

    Regression uses the nearest label, and a free-form reply its extracted answer. For both, the
    calibrated label equals the predicted one.
    """
    _, sample, predictions, index = example
    if graded := predictions.graded_answers:
        return {
            "gold_label": graded.get_gold_answer(index),
            "predicted_label": graded.answers[index],
            "calibrated_label": graded.answers[index],
        }
    label_names = sample.get_choices(index)
    predicted_label = label_names[predictions.choices[index]]
    if not sample.split.is_labelled:
        return {"predicted_label": predicted_label}
    if sample.split.label_values:
        calibrated_label = predicted_label
    else:
        calibrated_label = label_names[int(predictions.get_predicted("calibrated_score")[index])]
    return {
        "gold_label": label_names[predictions.gold_choices[index]],
        "predicted_label": predicted_label,
        "calibrated_label": calibrated_label,
    }
