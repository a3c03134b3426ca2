"""Find a model's reusable results in the output directory, and choose the file to add to."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from gguf_glue.common.digests import compute_digest
from gguf_glue.common.paths import sanitize_file_name
from gguf_glue.errors import GlueError
from gguf_glue.records import BlockSpan, EvalSet, ModelMetadata, Settings
from gguf_glue.store import schema
from gguf_glue.store.database import RESULTS_SUFFIX
from gguf_glue.store.keys import compute_block_digest, compute_settings_digest
from gguf_glue.store.reader import CacheEntry, read_cache_entry
from gguf_glue.store.writer import ResultsWriter

_MAX_MODEL_NAME_BYTES = 150  # keeps file names within the limit of every file system
# Holds a results file that would otherwise be written over one of the request's inputs.
_COPIES_DIRECTORY = "copies"


class ResultCache:
    """The saved work for one model and one eval set.

    Results files whose names start with `file_prefix` belong to this run. They differ only in
    their offload plan, and every --limit shares them. The model's other files can supply blocks.
    """

    def __init__(
        self,
        directory: Path,
        model_name: str,
        model_sha256: str,
        execution_digest: str,
        eval_set: EvalSet,
    ) -> None:
        """Compute `file_prefix` from the model, `execution_digest` and the eval set's datasets.

        No file in `directory` is read yet. `execution_digest` covers the llama.cpp build, the
        scoring version and the hardware options.
        """
        self._directory = directory
        self._model_sha256 = model_sha256
        self._execution_digest = execution_digest
        self._eval_set = eval_set
        datasets = [schema.encode_dataset(sample.dataset) for sample in eval_set.all_samples]
        run_digest = compute_digest(model_name, model_sha256, execution_digest, datasets)
        name_bytes = sanitize_file_name(model_name).encode()[:_MAX_MODEL_NAME_BYTES]
        short_name = name_bytes.decode(errors="ignore")
        self.file_prefix = f"{short_name}.{model_sha256[:8]}.{run_digest[:10]}"

    def find_finished(self) -> CacheEntry | None:
        """Return a file of this run in which every block of the eval set is finished."""
        for entry in self._iter_run_entries():
            has_blocks = entry.block_keys.items() >= self._compute_keys(entry.settings).items()
            if has_blocks and all(
                entry.finished_counts.get(sample.split_name, 0) >= len(sample)
                for sample in self._eval_set.all_samples
            ):
                return entry
        return None

    def find_likely_finished(self) -> CacheEntry | None:
        """Return a file with every task block and some finished passages of every text, or None.

        A text's block keys depend on the reference's outputs, which may not exist yet, so any file
        with this model and execution digest qualifies. Without texts, this is `find_finished`.
        """
        text_names = {sample.split_name for sample in self._eval_set.text_samples}
        if not text_names:
            return self.find_finished()
        for entry in self._iter_entries_with_same_execution():
            keys = self._compute_keys(entry.settings)
            task_keys = {key for span, key in keys.items() if span.split_name not in text_names}
            has_tasks = task_keys <= entry.results_by_key.keys()
            if has_tasks and text_names <= entry.finished_counts.keys():
                return entry
        return None

    def find_interrupted(self) -> CacheEntry | None:
        """Return a file of this run whose scoring was interrupted."""
        return next((entry for entry in self._iter_run_entries() if entry.was_interrupted), None)

    def iter_reusable_settings(self) -> Iterator[Settings]:
        """Yield the settings of each file with this execution digest and a reusable block."""
        for entry in self._iter_entries_with_same_execution():
            if entry.results_by_key.keys() & self._compute_keys(entry.settings).values():
                yield entry.settings

    def create_writer(
        self, model: ModelMetadata, settings: Settings, input_paths: Collection[Path] = ()
    ) -> ResultsWriter:
        """Return a writer that starts with every cached block that was scored with `settings`.

        If its file would be one of `input_paths`, which must be resolved, it writes to a `copies`
        subdirectory instead.
        """
        block_keys = self._compute_keys(settings)
        file_name = f"{self.file_prefix}{compute_settings_digest(settings)[:4]}{RESULTS_SUFFIX}"
        path = self._directory / file_name
        while path.resolve() in input_paths:
            path = path.parent / _COPIES_DIRECTORY / file_name
        results_by_key, footprint = {}, None
        for entry in _iter_readable_entries(self._directory, self._model_sha256):
            for key in entry.results_by_key.keys() & block_keys.values():
                results_by_key[key] = entry.results_by_key[key]
            if entry.path == path:
                footprint = entry.footprint
        return ResultsWriter(
            path=path,
            model=model,
            settings=settings,
            execution_digest=self._execution_digest,
            eval_set=self._eval_set,
            block_keys=block_keys,
            results_by_key=results_by_key,
            footprint=footprint,
        )

    @cached_property
    def _block_digests(self) -> dict[BlockSpan, str]:
        return {span: compute_block_digest(block) for span, block in self._eval_set.blocks.items()}

    def _compute_keys(self, settings: Settings) -> dict[BlockSpan, str]:
        """Return each block's cache key: a digest of the model, `settings` and the block."""
        settings_digest = compute_settings_digest(settings)
        return {
            span: compute_digest(self._model_sha256, settings_digest, block_digest)
            for span, block_digest in self._block_digests.items()
        }

    def _iter_run_entries(self) -> Iterator[CacheEntry]:
        """Yield the cache entry of each file named with `file_prefix`. Raise if one is damaged."""
        for path in _list_model_files(self._directory, self._model_sha256):
            if path.name.startswith(self.file_prefix) and (entry := read_cache_entry(path)):
                yield entry

    def _iter_entries_with_same_execution(self) -> Iterator[CacheEntry]:
        """Yield the model's readable results files that have this execution digest."""
        for entry in _iter_readable_entries(self._directory, self._model_sha256):
            if entry.execution_digest == self._execution_digest:
                yield entry


def find_saved_metadata(directory: Path, model_sha256: str) -> ModelMetadata | None:
    """Return a model's metadata from any of its results files in `directory`."""
    models = (entry.model for entry in _iter_readable_entries(directory, model_sha256))
    return next((model for model in models if model.sha256 == model_sha256), None)


def _list_model_files(directory: Path, model_sha256: str) -> list[Path]:
    """Return the results files in `directory` and `copies` whose names have the model's hash."""
    pattern = f"*.{model_sha256[:8]}.*{RESULTS_SUFFIX}"
    return sorted(directory.glob(pattern)) + sorted((directory / _COPIES_DIRECTORY).glob(pattern))


def _iter_readable_entries(directory: Path, model_sha256: str) -> Iterator[CacheEntry]:
    """Yield the cache entry of each of a model's results files, skipping damaged or old ones."""
    for path in _list_model_files(directory, model_sha256):
        with suppress(GlueError):
            if entry := read_cache_entry(path):
                yield entry
