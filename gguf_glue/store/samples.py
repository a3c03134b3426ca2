"""Convert task samples and text samples to and from the `examples` and `wordings` tables."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from sqlite3 import Connection
from typing import Any, NamedTuple, cast

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from gguf_glue.records import (
    Conversation,
    Passage,
    PromptSpec,
    Sample,
    TaskSample,
    TaskSplit,
    TextCorpus,
    TextSample,
    TokenChunk,
    parse_transcript,
    serialize_conversation,
    serialize_input,
)
from gguf_glue.store import schema
from gguf_glue.store.rows import insert_row, verify_rows

# Built on first use, which keeps them out of every command's start-up.
_CHUNK_VALIDATOR = TypeAdapter(TokenChunk, config=ConfigDict(defer_build=True))
_CONVERSATION_VALIDATOR = TypeAdapter(Conversation, config=ConfigDict(defer_build=True))


class ExampleColumns(NamedTuple):
    """One split's part of the `examples` table, in order of position."""

    variant_indices: tuple[int, ...]
    row_indices: tuple[int, ...]
    group_ids: tuple[int, ...]
    gold: tuple[float, ...]
    texts: tuple[str, ...]
    metadata: tuple[str | None, ...]  # JSON objects


def compute_examples_checksum(columns: Sequence[Sequence[Any]]) -> int:
    """Return the CRC-32 of any number of numeric columns, then the texts, then the metadata."""
    *numeric_columns, texts, metadata = columns
    numbers = np.array(numeric_columns, dtype="<f8") + 0  # turns -0.0 into 0.0, as SQLite does
    strings = "\0".join([*texts, *filter(None, metadata)])
    return zlib.crc32(strings.encode(), zlib.crc32(numbers.tobytes()))


def encode_passages(corpus: TextCorpus, passages: Sequence[Passage]) -> tuple[str, ...]:
    """Return each passage as the JSON that the `text` column holds."""
    if corpus.chunk_tokens:
        return tuple(json.dumps(chunk, separators=(",", ":")) for chunk in passages)
    return tuple(serialize_conversation(cast(Conversation, passage)) for passage in passages)


def append_examples(database: Connection, sample: Sample, stored_count: int) -> int:
    """Store the examples of `sample` after the first `stored_count`, and their prompts.

    Returns the checksum of all the sample's examples.
    """
    if isinstance(sample, TaskSample):
        columns = _encode_task_examples(sample)
        prompts = [schema.PROMPT.encode(prompt) for prompt in sample.prompts]
    else:
        columns = _encode_text_examples(sample)
        prompts = [schema.encode_text_prompt(sample.corpus)]
    new_rows = islice(enumerate(zip_longest(*columns)), stored_count, None)
    database.executemany(
        "INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        ((sample.split_name, position, *cells) for position, cells in new_rows),
    )
    for index in sorted(set(columns.variant_indices[stored_count:])):
        insert_row(database, "wordings", sample.split_name, index, json.dumps(prompts[index]))
    return compute_examples_checksum(columns)


def _encode_task_examples(sample: TaskSample) -> ExampleColumns:
    """Return `sample` as columns of the `examples` table. Row ids go into the metadata JSON."""
    metadata_documents = map(schema.EXAMPLE_METADATA.encode, sample.metadata)
    id_documents = ({"id": row_id} for row_id in sample.row_ids)
    pairs = zip_longest(metadata_documents, id_documents, fillvalue=schema.Document())
    return ExampleColumns(
        variant_indices=sample.variant_indices,
        row_indices=sample.row_indices,
        group_ids=sample.group_ids,
        gold=sample.gold,
        texts=tuple(map(serialize_input, sample.inputs)),
        metadata=tuple(json.dumps(metadata | row_id) for metadata, row_id in pairs),
    )


def _encode_text_examples(sample: TextSample) -> ExampleColumns:
    """Return a text's columns. It has no prompt variants or labels, so those columns are 0."""
    return ExampleColumns(
        variant_indices=(0,) * len(sample),
        row_indices=sample.row_indices,
        group_ids=sample.group_ids,
        gold=(0.0,) * len(sample),
        texts=encode_passages(sample.corpus, sample.passages),
        metadata=(),
    )


def decode_task_sample(
    split: TaskSplit,
    block_sizes: tuple[int, ...],
    prompts: tuple[PromptSpec, ...],
    columns: ExampleColumns,
) -> TaskSample:
    """Return the sample of `split` that `columns` hold."""
    documents = json.loads(f"[{','.join(filter(None, columns.metadata))}]")
    row_ids = tuple(document.pop("id") for document in documents if "id" in document)
    has_conversations = split.prompt.has_conversations
    return TaskSample(
        split=split,
        limit=None,
        block_sizes=block_sizes,
        prompts=prompts,
        variant_indices=columns.variant_indices,
        row_indices=columns.row_indices,
        group_ids=columns.group_ids,
        gold=columns.gold,
        inputs=tuple(map(parse_transcript, columns.texts)) if has_conversations else columns.texts,
        metadata=tuple(map(schema.EXAMPLE_METADATA.decode, filter(None, documents))),
        row_ids=row_ids,
    )


def _decode_text_sample(
    corpus: TextCorpus, block_sizes: tuple[int, ...], columns: ExampleColumns
) -> TextSample:
    """Return the sample of `corpus` that `columns` hold, parsing each passage's JSON."""
    validator = _CHUNK_VALIDATOR if corpus.chunk_tokens else _CONVERSATION_VALIDATOR
    return TextSample(
        corpus=corpus,
        token_limit=None,
        block_sizes=block_sizes,
        row_indices=columns.row_indices,
        group_ids=columns.group_ids,
        passages=tuple(validator.validate_json(text) for text in columns.texts),
    )


def fetch_example_rows(database: Connection, split_name: str, column_names: str) -> list[Any]:
    """Return a split's rows of `examples`, with the comma-separated `column_names`."""
    query = f"SELECT {column_names} FROM examples WHERE split = ? ORDER BY position"
    return database.execute(query, [split_name]).fetchall()


def verify_example_rows(rows: list[Any], checksum: int) -> list[tuple[Any, ...]]:
    """Return `rows` transposed into columns. Raise ValueError unless they match `checksum`."""
    columns = list(zip(*rows, strict=True))
    if compute_examples_checksum(columns) != checksum:
        raise ValueError("the examples do not match their checksum")
    return columns


class SampleReader:
    """Reads samples from results files. Files with equal examples share one decoded copy."""

    def __init__(self) -> None:
        self._decoded: dict[tuple[TaskSplit | TextCorpus, int], tuple[object, Sample]] = {}

    def read_sample(
        self,
        database: Connection,
        dataset: TaskSplit | TextCorpus,
        block_sizes: tuple[int, ...],
        checksum: int,
    ) -> Sample:
        """Return the stored examples of `dataset` that `block_sizes` cover, as a sample.

        An interrupted run can have stored more examples than that. Raises ValueError unless the
        stored examples match `checksum`.
        """
        name = dataset.split_name
        prompt_rows = database.execute("SELECT * FROM wordings WHERE split = ?", [name]).fetchall()
        column_names = "wording, row, group_id, gold, text, metadata"
        example_rows = fetch_example_rows(database, name, column_names)

        cached_rows, sample = self._decoded.get((dataset, checksum), (None, None))
        if sample is None or cached_rows != (prompt_rows, example_rows):
            columns = ExampleColumns(*verify_example_rows(example_rows, checksum))
            prompt_json = {index: text for _, index, text in verify_rows(prompt_rows)}
            if isinstance(dataset, TaskSplit):
                indices = range(columns.variant_indices[-1] + 1)
                prompts = tuple(schema.PROMPT.decode(json.loads(prompt_json[i])) for i in indices)
                sample = decode_task_sample(dataset, block_sizes, prompts, columns)
            else:
                sample = _decode_text_sample(dataset, block_sizes, columns)
            self._decoded[dataset, checksum] = (prompt_rows, example_rows), sample

        # Equal datasets can still differ in fields that equality ignores, such as the file name.
        if isinstance(sample, TaskSample):
            sample = replace(sample, split=cast(TaskSplit, dataset), block_sizes=block_sizes)
        else:
            sample = replace(sample, corpus=cast(TextCorpus, dataset), block_sizes=block_sizes)
        return sample.take_first(len(sample), None)
