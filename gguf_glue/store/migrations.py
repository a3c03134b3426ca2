"""Read a results file of format 2 into today's records. The file itself is never modified."""

import json
from dataclasses import replace
from itertools import zip_longest
from pathlib import PurePosixPath
from sqlite3 import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gguf_glue.common.digests import compute_digest
from gguf_glue.common.formatting import deduplicate_names
from gguf_glue.records import BlockResult, BlockSpan, LimitOption, Outputs, TaskSample
from gguf_glue.store import schema
from gguf_glue.store.rows import select_rows
from gguf_glue.store.samples import (
    ExampleColumns,
    decode_task_sample,
    fetch_example_rows,
    verify_example_rows,
)


def read_format_2(
    database: Connection, documents: dict[str, Any]
) -> tuple[list[TaskSample], dict[BlockSpan, BlockResult], LimitOption]:
    """Return the file's samples, its blocks and the --limit that it was scored with."""
    block_rows = {(name, index): cells for name, index, *cells in select_rows(database, "blocks")}
    # Format 2 named the third data file with one name by its path, which reports must not show.
    stored_tasks = list(dict.fromkeys(split["task"] for split in documents["splits"]))
    public_tasks = deduplicate_names(PurePosixPath(task).name for task in stored_tasks)
    task_names = dict(zip(stored_tasks, public_tasks, strict=True))

    samples, blocks = [], {}
    for split_document in documents["splits"]:
        stored_name = split_document["name"]
        task_name = task_names[split_document["task"]]
        checksum = documents["examples"][stored_name]
        sample = _read_sample(database, split_document, task_name, checksum)
        samples.append(sample)
        is_truncated = _mark_longest(sample, documents["truncated"].get(stored_name, 0))
        for index, span in enumerate(sample.spans):
            _, example_count, token_count, seconds, *payloads = block_rows[stored_name, index]
            outputs = _decode_outputs(example_count, *payloads)
            outputs["truncated"] = is_truncated[span.start : span.stop]
            blocks[span] = BlockResult(outputs, token_count, seconds)
    return samples, blocks, max(sample.limit or 0 for sample in samples) or "all"


def _read_sample(
    database: Connection, document: schema.Document, task_name: str, checksum: int
) -> TaskSample:
    """Return the sample for `document`, a format 2 entry of `splits`, renamed to `task_name`.

    Verifies the rows against `checksum`, removes directories from the source's name, computes the
    fields that format 2 lacks, and groups duplicate rows.
    """
    rows = fetch_example_rows(database, document["name"], "row, group_id, gold, text, detail")
    row_indices, group_ids, gold, texts, metadata = verify_example_rows(rows, checksum)
    source = document["source"] | {"split": PurePosixPath(document["source"]["split"]).name}
    split = schema.TASK_SPLIT.decode(
        document
        | {
            "task": task_name,
            "name": task_name + document["name"].removeprefix(document["task"]),
            "source": source,
            "prompt": document["wording"],
            "digest": compute_digest(rows),  # of the sample, since the full split is unknown
            "longest_bytes": max(len(text.encode()) for text in texts),
        }
    )
    columns = ExampleColumns((0,) * len(rows), row_indices, group_ids, gold, texts, metadata)
    sample = decode_task_sample(split, tuple(document["block_sizes"]), (split.prompt,), columns)
    return replace(sample, limit=document["limit"], group_ids=_group_duplicates(sample))


def _group_duplicates(sample: TaskSample) -> tuple[int, ...]:
    """Return group ids that are equal for duplicate rows, which format 2 kept apart.

    If the task already groups some rows, its ids are returned unchanged.
    """
    is_grouped_by_task = len(set(sample.group_ids)) < len(sample.group_ids)
    if is_grouped_by_task:
        return sample.group_ids
    group_ids: dict[object, int] = {}
    contents = zip_longest(sample.inputs, (example.choices for example in sample.metadata))
    return tuple(group_ids.setdefault(content, len(group_ids)) for content in contents)


def _decode_outputs(
    example_count: int, logprobs: bytes | None, replies_json: str | None, values_json: str
) -> Outputs:
    """Return a format 2 block's output arrays by name, each with `example_count` rows.

    They come from the first payload that is set: float32 `logprobs`, generated replies, or values.
    """
    if logprobs:
        return {"logprobs": np.frombuffer(logprobs, dtype="<f4").reshape(example_count, -1)}
    if not replies_json:
        return {"value": np.array(json.loads(values_json))}
    replies = json.loads(replies_json)
    return {
        "choice": np.array([reply["label"] for reply in replies]),
        "text": np.array([reply["text"] for reply in replies], object),
        "answer_probability": np.array([reply["answer_probability"] for reply in replies]),
        "cut_short": np.array([reply["cut_short"] for reply in replies]),
    }


def _mark_longest(sample: TaskSample, count: int) -> NDArray[np.bool_]:
    """Return a mask of the `count` longest examples. Format 2 only counts the truncated ones."""
    longest_first = np.argsort([-len(text) for text in sample.inputs], kind="stable")
    return np.isin(np.arange(len(sample)), longest_first[:count])
