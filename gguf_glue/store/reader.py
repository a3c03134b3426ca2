"""Read a results file, either as a finished `Run` or as an entry of the result cache."""

from dataclasses import dataclass, replace
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from pydantic import BaseModel

from gguf_glue.errors import GlueError
from gguf_glue.records import (
    BlockResult,
    BlockSpan,
    EvalSet,
    Footprint,
    LimitOption,
    ModelMetadata,
    Run,
    Sample,
    Settings,
    TaskSample,
    TextSample,
)
from gguf_glue.store import schema
from gguf_glue.store.database import CURRENT_FORMAT, get_format, open_transaction
from gguf_glue.store.migrations import read_format_2
from gguf_glue.store.rows import read_blocks, read_documents
from gguf_glue.store.samples import SampleReader


class _ScalarDocuments(BaseModel, defer_build=True):
    """Validates the documents of the `run` table that are not records. Fields are stored keys."""

    written_by: str
    date: str = ""
    limit: LimitOption = None
    text_tokens: int | None = 0
    # Earlier releases stored a comparison's thresholds in its candidates' files.
    margin: float | None = None
    max_kl: float | None = None


@dataclass(frozen=True)
class CacheEntry:
    """The contents of a results file, finished or not, apart from its examples."""

    path: Path
    model: ModelMetadata
    settings: Settings
    execution_digest: str
    footprint: Footprint | None  # None until a run has finished
    finished_counts: dict[str, int]  # the number of finished examples, by split name
    was_interrupted: bool
    block_keys: dict[BlockSpan, str]
    results_by_key: dict[str, BlockResult]


def read_cache_entry(path: Path) -> CacheEntry | None:
    """Return the file as a cache entry, or None if it is empty or has an older format."""
    with open_transaction(path) as database:
        if get_format(database) != CURRENT_FORMAT:
            return None
        documents = read_documents(database)
        blocks = list(read_blocks(database))
        stored_count = sum(count for count, _ in documents["examples"].values())
        finished = {name: sum(sizes) for name, sizes in documents.get("finished", {}).items()}
        footprint = documents.get("footprint")
        return CacheEntry(
            path=path,
            model=schema.MODEL.decode(documents["model"]),
            settings=schema.SETTINGS.decode(documents["settings"]),
            execution_digest=documents["request"],
            footprint=schema.FOOTPRINT.decode(footprint) if footprint else None,
            finished_counts=finished,
            was_interrupted=stored_count > sum(finished.values()),
            block_keys={block.span: block.key for block in blocks},
            results_by_key={block.key: block.result for block in blocks},
        )


def read_run(path: Path, sample_reader: SampleReader | None = None) -> Run:
    """Return the finished part of the results file at `path`, in any supported format.

    Raises GlueError if the file is missing or damaged, or has never been finished. Pass one
    `sample_reader` for several files, so that they share equal examples in memory.
    """
    if not path.is_file():
        raise GlueError(f"{path} does not exist. Pass a results file that `gguf-glue run` wrote.")
    with open_transaction(path) as database:
        documents = read_documents(database)
        if "footprint" not in documents:
            raise GlueError(f"{path} is unfinished. Repeat the command that created it to resume.")
        scalars = _ScalarDocuments.model_validate(documents)
        samples: list[Sample] | list[TaskSample]
        if get_format(database) == CURRENT_FORMAT:
            samples = _read_samples(database, documents, sample_reader or SampleReader())
            blocks = {block.span: block.result for block in read_blocks(database)}
            limit = scalars.limit
        else:
            samples, blocks, limit = read_format_2(database, documents)
        if any(span not in blocks for sample in samples for span in sample.spans):
            raise ValueError("a block is missing")
        run = Run(
            path=path,
            model=schema.MODEL.decode(documents["model"]),
            settings=schema.SETTINGS.decode(documents["settings"]),
            footprint=schema.FOOTPRINT.decode(documents["footprint"]),
            eval_set=EvalSet(
                task_samples=tuple(s for s in samples if isinstance(s, TaskSample)),
                text_samples=tuple(s for s in samples if isinstance(s, TextSample)),
            ),
            blocks=blocks,
            written_by=scalars.written_by,
            date=scalars.date,
            last_margin=scalars.margin,
            last_max_kl=scalars.max_kl,
        )
    return assign_limits(run, limit, scalars.text_tokens)


def assign_limits(run: Run, limit: LimitOption, text_tokens: int | None) -> Run:
    """Return `run` and its samples labelled with this --limit and --text-tokens.

    No example is removed. A `limit` of None enables early stopping.
    """
    task_samples = tuple(
        replace(sample, limit=limit if limit != "all" and sample.is_sampled else None)
        for sample in run.eval_set.task_samples
    )
    text_samples = tuple(
        replace(sample, token_limit=text_tokens or None) for sample in run.eval_set.text_samples
    )
    eval_set = EvalSet(task_samples, text_samples, early_stopping=limit is None)
    return replace(run, eval_set=eval_set, limit=limit, text_tokens=text_tokens)


def _read_samples(
    database: Connection, documents: dict[str, Any], sample_reader: SampleReader
) -> list[Sample]:
    """Return the finished examples of each stored task split and text."""
    samples = []
    for split_document in documents["splits"]:
        name = split_document["name"]
        dataset = schema.decode_dataset(split_document)
        block_sizes = tuple(documents["finished"][name])
        _, checksum = documents["examples"][name]
        samples.append(sample_reader.read_sample(database, dataset, block_sizes, checksum))
    return samples
