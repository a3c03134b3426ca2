"""Render the submission files that the GLUE and SuperGLUE leaderboards accept."""

import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from gguf_glue.common.output_files import OutputFile
from gguf_glue.errors import GlueError, UsageError

Prediction = str | int | float  # a label's name, a choice's text or index, or a regression value
_LabelSpellings = dict[str, str | int]

_MAX_SIMILARITY = 5  # STS-B scores range from 0 to this
_ZIP_COMMENT_LENGTH_BYTES = 2  # the size of the last field of a zip file without a comment


@dataclass(frozen=True)
class SubmissionFile:
    """The specification of one file in a leaderboard's zip."""

    file_name: str
    task: str
    row_count: int
    spellings: _LabelSpellings | None = None  # what the leaderboard expects for each label name
    split_suffix: str = ""  # for a task with several test splits
    id_keys: tuple[str, ...] = ()  # the keys of a row's `idx`, if that is an object
    choices_as_text: bool = False  # whether a prediction is the choice's text, and not its index

    @property
    def split(self) -> str:
        """The name of the test split that this file predicts."""
        return f"{self.task}_{self.split_suffix}" if self.split_suffix else self.task

    @property
    def is_tsv(self) -> bool:
        """Whether it is a GLUE file, indexed by row. SuperGLUE's are JSONL, indexed by `idx`."""
        return self.file_name.endswith(".tsv")


class _IndexedLabel(NamedTuple):
    row_id: tuple[int, ...]
    label: Prediction


def _map_to_ids(*labels: str) -> _LabelSpellings:
    """Return spellings in which each of `labels` is written as its index."""
    return {label: index for index, label in enumerate(labels)}


def _map_to_names(*labels: str) -> _LabelSpellings:
    """Return spellings in which each of `labels` is written as its own name."""
    return {label: label for label in labels}


_MULTIRC_ID_KEYS = ("paragraph", "question", "answer")
_THREE_WAY_NLI = _map_to_names("entailment", "neutral", "contradiction")
_TWO_WAY_NLI = _map_to_names("entailment", "not_entailment")

LEADERBOARDS = {
    "glue": (
        SubmissionFile("CoLA.tsv", "cola", 1063, _map_to_ids("unacceptable", "acceptable")),
        SubmissionFile("SST-2.tsv", "sst2", 1821, _map_to_ids("negative", "positive")),
        SubmissionFile("MRPC.tsv", "mrpc", 1725, _map_to_ids("not_equivalent", "equivalent")),
        SubmissionFile("STS-B.tsv", "stsb", 1379),
        SubmissionFile("QQP.tsv", "qqp", 390965, _map_to_ids("not_duplicate", "duplicate")),
        SubmissionFile("MNLI-m.tsv", "mnli", 9796, _THREE_WAY_NLI, split_suffix="matched"),
        SubmissionFile("MNLI-mm.tsv", "mnli", 9847, _THREE_WAY_NLI, split_suffix="mismatched"),
        SubmissionFile("QNLI.tsv", "qnli", 5463, _TWO_WAY_NLI),
        SubmissionFile("RTE.tsv", "rte", 3000, _TWO_WAY_NLI),
        SubmissionFile("WNLI.tsv", "wnli", 146, _map_to_ids("not_entailment", "entailment")),
        SubmissionFile("AX.tsv", "ax", 1104, _THREE_WAY_NLI),
    ),
    "superglue": (
        SubmissionFile("BoolQ.jsonl", "boolq", 3245, _map_to_names("false", "true")),
        SubmissionFile("CB.jsonl", "cb", 250, _THREE_WAY_NLI),
        SubmissionFile("COPA.jsonl", "copa", 500),
        SubmissionFile(
            "MultiRC.jsonl", "multirc", 9693, _map_to_ids("false", "true"), id_keys=_MULTIRC_ID_KEYS
        ),
        SubmissionFile("ReCoRD.jsonl", "record", 10000, id_keys=("query",), choices_as_text=True),
        SubmissionFile("RTE.jsonl", "rte", 3000, _TWO_WAY_NLI),
        SubmissionFile("WiC.jsonl", "wic", 1400, _map_to_names("false", "true")),
        SubmissionFile("WSC.jsonl", "wsc", 146, {"false": "False", "true": "True"}),
        SubmissionFile("AX-b.jsonl", "axb", 1104, _TWO_WAY_NLI),
        SubmissionFile("AX-g.jsonl", "axg", 356, _TWO_WAY_NLI),
    ),
}


def create_zip_file(path: Path) -> OutputFile:
    """Return the unwritten output file for a submission. Raise unless `path` ends in .zip."""
    if path.suffix.lower() != ".zip":
        raise UsageError(
            f"--output {path} must end in .zip, as the leaderboards accept only zip files. "
            f"Use -o {path.stem}.zip."
        )
    return OutputFile(path, "submission", _build_zip_comment)


def build_zip(contents_by_name: dict[str, str]) -> bytes:
    """Return the bytes of a zip archive of `contents_by_name`, without the last two bytes.

    Those hold the length of the archive's comment. The trailer of the file from `create_zip_file`
    appends that length and the comment, which completes the archive.
    """
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for file_name, content in contents_by_name.items():
            archive.writestr(file_name, content)
    return buffer.getvalue()[:-_ZIP_COMMENT_LENGTH_BYTES]


def _build_zip_comment(checksum: str) -> bytes:
    """Return the length-prefixed archive comment that stores `checksum`."""
    comment = f"Written by gguf-glue, checksum {checksum}\n".encode()
    return len(comment).to_bytes(_ZIP_COMMENT_LENGTH_BYTES, "little") + comment


def require_complete_split(
    file: SubmissionFile, origin: str, labels: Sequence[str], row_ids: Sequence[Any]
) -> None:
    """Raise unless the test split from `origin` has the rows, labels and ids that `file` needs.

    `row_ids` holds each row's `idx`, or else its index. Call this before any scoring.
    """
    if len(row_ids) != file.row_count:
        raise GlueError(
            f"{origin} has {len(row_ids):,} rows, and the leaderboard needs {file.row_count:,} for "
            f"{file.file_name}. Download the complete test set."
        )
    if file.spellings and set(labels) != file.spellings.keys():
        raise GlueError(
            f"{file.file_name} needs the labels {', '.join(file.spellings)}, but the task "
            f"{file.task} has {', '.join(labels)}. Restore its original labels."
        )
    if not file.is_tsv and not _has_unique_ids(file, row_ids):
        raise GlueError(
            f"{origin} has missing, malformed or duplicate `idx` values, and {file.file_name} "
            "needs a unique one per row. Download the test set again."
        )


def _has_unique_ids(file: SubmissionFile, row_ids: Sequence[Any]) -> bool:
    """Return whether all `row_ids` can be parsed for `file`, and are distinct."""
    try:
        return len({_parse_row_id(file, row_id) for row_id in row_ids}) == len(row_ids)
    except (LookupError, TypeError, ValueError):
        return False


def _parse_row_id(file: SubmissionFile, row_id: Any) -> tuple[int, ...]:
    """Return a row's `idx` as integers: one for each of `file.id_keys`, or else only one."""
    if file.id_keys:
        return tuple(int(row_id[key]) for key in file.id_keys)
    return (int(row_id),)


def format_submission_file(
    file: SubmissionFile, row_ids: Sequence[Any], predictions: Sequence[Prediction]
) -> str:
    """Return the TSV or JSONL content of `file`, with labels spelled as the leaderboard expects.

    `row_ids` and `predictions` are in the data's row order. JSONL is sorted by `idx`, and STS-B
    values are clamped to its range.
    """
    if file.spellings:
        predictions = [file.spellings[str(label)] for label in predictions]
    if file.is_tsv:
        lines = _format_tsv_lines(file, predictions)
    else:
        lines = _format_jsonl_lines(file, row_ids, predictions)
    return "\n".join(lines) + "\n"


def _format_tsv_lines(file: SubmissionFile, labels: Sequence[Prediction]) -> list[str]:
    """Return a header and a line per row. Regression values are clamped to STS-B's range."""
    if not file.spellings:
        labels = [f"{min(max(float(value), 0), _MAX_SIMILARITY):z.3f}" for value in labels]
    return ["index\tprediction", *(f"{index}\t{label}" for index, label in enumerate(labels))]


def _format_jsonl_lines(
    file: SubmissionFile, row_ids: Sequence[Any], labels: Sequence[Prediction]
) -> list[str]:
    """Return a JSON line per row or, for MultiRC, per passage, in ascending order of `idx`."""
    rows = sorted(
        _IndexedLabel(_parse_row_id(file, row_id), label)
        for row_id, label in zip(row_ids, labels, strict=True)
    )
    if file.id_keys == _MULTIRC_ID_KEYS:
        return [json.dumps(passage) for passage in _group_by_passage(rows)]
    return [json.dumps({"idx": row.row_id[0], "label": row.label}) for row in rows]


def _group_by_passage(rows: list[_IndexedLabel]) -> Iterator[dict[str, Any]]:
    """Yield one MultiRC submission record per passage, with its questions and their answers.

    `rows` must be sorted by their (passage, question, answer) ids.
    """
    for passage_id, passage_rows in groupby(rows, key=lambda row: row.row_id[0]):
        questions = [
            {
                "idx": question_id,
                "answers": [{"idx": row.row_id[2], "label": row.label} for row in answer_rows],
            }
            for question_id, answer_rows in groupby(passage_rows, key=lambda row: row.row_id[1])
        ]
        yield {"idx": passage_id, "passage": {"questions": questions}}
