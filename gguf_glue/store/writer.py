"""Write a run to a results file, one block per transaction."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from gguf_glue.errors import GlueError
from gguf_glue.records import (
    Block,
    BlockResult,
    BlockSpan,
    EvalSet,
    Footprint,
    ModelMetadata,
    Settings,
)
from gguf_glue.store import schema
from gguf_glue.store.database import (
    CURRENT_FORMAT,
    create_tables,
    get_format,
    is_empty,
    open_transaction,
)
from gguf_glue.store.rows import read_documents, write_block, write_documents
from gguf_glue.store.samples import append_examples


def get_timestamp() -> str:
    """Return the current UTC time in ISO 8601, which sorts chronologically as a string."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass
class ResultsWriter:
    """Adds blocks to a results file, which it creates only when there is a block to store."""

    path: Path
    model: ModelMetadata
    settings: Settings
    execution_digest: str
    eval_set: EvalSet
    block_keys: dict[BlockSpan, str]
    results_by_key: dict[str, BlockResult]  # cached or scored so far
    footprint: Footprint | None = None  # if the file already has one

    @property
    def missing_blocks(self) -> dict[str, Block]:
        """The blocks that still have to be scored, by key."""
        return {
            key: self.eval_set.blocks[span]
            for span, key in self.block_keys.items()
            if key not in self.results_by_key
        }

    def save_block(self, key: str, result: BlockResult) -> None:
        """Commit one scored block."""
        self.results_by_key[key] = result
        self._commit({key}, footprint=None)

    def finish(self, footprint: Footprint) -> None:
        """Store all blocks and `footprint`, and mark the run as finished.

        Every block is written again, because some come from other results files, and this file may
        have been deleted during the run.
        """
        self._commit(self.results_by_key, footprint)

    def _commit(self, keys: Collection[str], footprint: Footprint | None) -> None:
        """Store the blocks with `keys` and any new examples in one transaction.

        Creates the file and its directory if necessary. A `footprint` marks the run as finished.
        """
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with open_transaction(self.path, writable=True) as database:
            if is_empty(database):
                self._initialize_file(database)
            documents = read_documents(database)
            self._append_new_examples(database, documents["examples"])
            for span, key in self.block_keys.items():
                if key in keys:
                    write_block(database, span, key, self.results_by_key[key])
            if footprint:
                self._mark_finished(database, documents.get("finished", {}), footprint)

    def _initialize_file(self, database: Connection) -> None:
        """Create the tables, and store the datasets, the model and the settings."""
        create_tables(database)
        write_documents(
            database,
            splits=[schema.encode_dataset(sample.dataset) for sample in self.eval_set.all_samples],
            examples={},
            request=self.execution_digest,
            model=schema.MODEL.encode(self.model),
            settings=schema.SETTINGS.encode(self.settings),
            written_by=f"gguf-glue {version('gguf-glue')}",
        )

    def _append_new_examples(self, database: Connection, stored: dict[str, Any]) -> None:
        """Append the examples that the file lacks, and update `stored` in place and in the file.

        `stored` maps each split name to its number of stored examples and their checksum.
        """
        for sample in self.eval_set.all_samples:
            stored_count, _ = stored.get(sample.split_name, (0, None))
            if stored_count < len(sample):
                checksum = append_examples(database, sample, stored_count)
                stored[sample.split_name] = len(sample), checksum
                write_documents(database, examples=stored)

    def _mark_finished(
        self, database: Connection, finished: dict[str, list[int]], footprint: Footprint
    ) -> None:
        """Record the block sizes of each sample that is longer than its entry in `finished`.

        If there is such a sample, also stores --limit, `footprint` and the current date.
        """
        extended = {
            sample.split_name: sample.block_sizes
            for sample in self.eval_set.all_samples
            if len(sample) > sum(finished.get(sample.split_name, []))
        }
        if extended:
            write_documents(
                database,
                finished=finished | extended,
                limit=self.eval_set.limit_option,
                footprint=schema.FOOTPRINT.encode(footprint),
                date=get_timestamp(),
            )


def update_model_metadata(path: Path, model: ModelMetadata) -> None:
    """Replace the model metadata in a results file, unless the file is read-only."""
    _try_update(path, model=schema.MODEL.encode(model))


def update_text_tokens(path: Path, text_tokens: int | None) -> None:
    """Record the --text-tokens that a results file covers, unless the file is read-only."""
    _try_update(path, text_tokens=text_tokens)


def _try_update(path: Path, **documents: object) -> None:
    """Replace `documents` in a results file. Skip one that is unwritable, damaged or old."""
    with suppress(GlueError), open_transaction(path, writable=True) as database:
        if get_format(database) == CURRENT_FORMAT:
            write_documents(database, **documents)
