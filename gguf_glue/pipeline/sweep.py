"""Plan a sweep's candidates. Each is quantized only when scoring first needs its file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from gguf_glue.common.digests import compute_digest
from gguf_glue.common.file_hashes import hash_file
from gguf_glue.common.paths import decode_file_name, sanitize_file_name
from gguf_glue.common.scoring_version import get_version_id
from gguf_glue.engine.offload.gpu_memory import compute_gpu_weight_bytes
from gguf_glue.errors import IncompleteError
from gguf_glue.models.generated_model import GeneratedModel, read_recorded_sha256
from gguf_glue.models.quantize.quantizer import PlannedFile, Quantizer
from gguf_glue.models.source import ModelSource, QuantizationOrigin
from gguf_glue.pipeline.datasets import Datasets
from gguf_glue.pipeline.inputs import get_model_sources
from gguf_glue.pipeline.memory_filter import drop_oversized_candidates
from gguf_glue.pipeline.model_run import ModelRunner
from gguf_glue.pipeline.session import ResolvedInput, Session
from gguf_glue.records import MemoryBudget, Recipe
from gguf_glue.request import Request

_PRECISION_SUFFIX = re.compile(r"[-_.](bf16|fp?16|fp?32)$", re.IGNORECASE)


def plan_sweep(
    session: Session,
    request: Request,
    entries: Sequence[ResolvedInput],
    datasets: Datasets,
    budget: MemoryBudget,
) -> list[ResolvedInput]:
    """Return the one model in `entries`, followed by a candidate for each recipe within `budget`.

    Nothing is quantized yet, but the source can be downloaded for dry runs. Raises for a failed
    download, an invalid recipe or a lack of disk space, and logs the sizes of the files to write.
    """
    (source,) = get_model_sources(entries)
    if source in session.failures:  # its download failed
        raise IncompleteError(str(session.failures[source]))
    factory = _CandidateFactory(session, source, request.imatrix_path)
    recipes = {factory.create_candidate(recipe): recipe for recipe in request.recipes}
    sweep_entries: list[ResolvedInput] = [source, *recipes]
    if budget.max_bytes:
        weight_bytes = {
            candidate: compute_gpu_weight_bytes(factory.plan_file(recipe).tensor_bytes)
            for candidate, recipe in recipes.items()
            if not candidate.is_local
        }
        sweep_entries = drop_oversized_candidates(session, sweep_entries, budget, weight_bytes)

    text_samples = datasets.text_sampler.sample_for_model(source)
    eval_set = replace(datasets.eval_set, text_samples=text_samples)
    new_file_bytes = {
        str(candidate.path): factory.plan_file(recipes[candidate]).bytes
        for candidate in get_model_sources(sweep_entries[1:])
        if not candidate.is_local and ModelRunner(session, candidate, eval_set).needs_file
    }
    if new_file_bytes:
        factory.prepare_to_write(new_file_bytes)
    return sweep_entries


class _CandidateFactory:
    """Describes and writes the quantizations of one source model."""

    def __init__(self, session: Session, source: ModelSource, imatrix_path: Path | None) -> None:
        """Create the quantizer, and raise if a Ray node cannot see the source or the imatrix."""
        self._session = session
        self._worker = session.machine.worker
        self._source = source
        self._imatrix_path = imatrix_path
        absolute_imatrix_path = imatrix_path.absolute() if imatrix_path else None
        self._quantizer = Quantizer(absolute_imatrix_path, session.machine.threads)
        self._planned_files: dict[Recipe, PlannedFile] = {}
        user_files = [imatrix_path, None if source.origin else source.path]
        session.machine.executor.require_visible([path for path in user_files if path])

    def create_candidate(self, recipe: Recipe) -> ModelSource:
        """Return the file for `recipe` if it was kept, or else a source that generates it."""
        source, workspace = self._source, self._session.workspace
        recipe = replace(
            recipe,
            source=source.ollama_name or decode_file_name(source.path.name),
            source_sha256=source.sha256,
            imatrix=decode_file_name(self._imatrix_path.name) if self._imatrix_path else None,
        )
        base_name = _PRECISION_SUFFIX.sub("", sanitize_file_name(source.base_name))
        name = f"{base_name}-{recipe}-imatrix" if recipe.uses_imatrix else f"{base_name}-{recipe}"
        recipe_digest = self._compute_recipe_digest(recipe)
        sha256 = read_recorded_sha256(recipe_digest, workspace)
        candidate = GeneratedModel(
            path=Path(f"{name}.gguf"),
            base_name=name,
            kv_type=source.kv_type,
            # With no known hash no saved results match, so a file to be kept is always generated.
            known_sha256="" if workspace.keep_models else sha256,
            origin=QuantizationOrigin(source.locator, self._quantizer, recipe),
            recipe_digest=recipe_digest,
            write_file=partial(self._write_file, recipe),
        )
        return candidate.find_existing(workspace.models_directory, sha256) or candidate

    def plan_file(self, recipe: Recipe) -> PlannedFile:
        """Return the sizes that `recipe` would produce, from a cached dry run of the quantizer.

        Downloads the source model if necessary.
        """
        if recipe not in self._planned_files:
            path = self._session.fetch(self._source).path
            planned_file = self._worker.call(path, self._quantizer.plan_file, path, recipe)
            self._planned_files[recipe] = planned_file
        return self._planned_files[recipe]

    def prepare_to_write(self, file_bytes: dict[str, int]) -> None:
        """Check that the files in `file_bytes` (sizes by file name) can be written, and log them.

        Warns if the importance matrix lacks tensors, and raises if the disk space is insufficient.
        """
        workspace = self._session.workspace
        path = self._session.fetch(self._source).path
        if warning := self._worker.call(path, self._quantizer.check_imatrix_coverage, path):
            workspace.progress.warn(warning)
        directory = workspace.require_disk_space(
            "The quantized files",
            workspace.models_directory,
            list(file_bytes.values()),
            "Choose another --out or fewer --quants",
        )
        workspace.log_planned_files("Writing", directory, file_bytes)

    def _compute_recipe_digest(self, recipe: Recipe) -> str:
        """Return a digest of everything that determines the quantized file's content."""
        imatrix_sha256 = None
        if self._imatrix_path and recipe.uses_imatrix:
            imatrix_sha256 = hash_file(self._imatrix_path)
        quantizer_id = self._session.machine.quantizer_library_digest, get_version_id("quantizer")
        return compute_digest(
            self._source.sha256, recipe.quant, recipe.overrides, imatrix_sha256, quantizer_id
        )

    def _write_file(self, recipe: Recipe, output_path: Path) -> None:
        """Quantize the source model by `recipe` into `output_path`, in the worker process.

        Fetches the source first. If the source has already failed, re-raises its error.
        """
        if self._source in self._session.failures:
            raise self._session.failures[self._source]
        source = self._session.fetch(self._source)
        # If the source changed meanwhile, the file would be recorded under the wrong digest.
        with source.watcher.guard_against_changes():
            self._worker.call(
                source.path, self._quantizer.write_file, source.path, recipe, output_path
            )
