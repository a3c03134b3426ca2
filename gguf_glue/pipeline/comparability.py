"""Checks that a comparison has a valid reference and candidates."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from gguf_glue.errors import GlueError, UsageError
from gguf_glue.options import is_text_required
from gguf_glue.records import ModelMetadata, Run
from gguf_glue.request import Request


def require_candidates(request: Request, input_count: int) -> None:
    """Raise if `request` is a `compare` whose arguments resolve to fewer than two inputs."""
    if request.command == "compare" and input_count < 2:
        raise UsageError(
            "`compare` found only one model. Pass a candidate after the reference, "
            "or a folder or repo that holds several quantizations."
        )


def require_comparable_runs(request: Request, runs: Sequence[Run]) -> None:
    """Raise if `runs[0]` is not a valid reference, or a candidate lacks a required KL.

    The order is checked by `require_precise_reference`. Each candidate needs KL against `runs[0]`
    under --text or --max-kl, or if the reference has no tasks.
    """
    reference, *candidates = runs
    paths = [run.model_path or run.path for run in runs]
    require_precise_reference(request, paths, [run.model for run in runs])
    if not is_text_required(request.options) and reference.eval_set.task_names:
        return
    for candidate in candidates:
        if not any(candidate.find_paired_texts(reference)):
            raise GlueError(
                f"{candidate.path} holds no KL against {reference.path}. "
                "Pass `compare` the candidate's model instead of its results file."
            )


def require_precise_reference(
    request: Request, paths: Sequence[Path], models: Sequence[ModelMetadata | None]
) -> None:
    """Raise if `models[0]` is quantized and a later one is the same model at full precision.

    The full-precision file would pass and hide the loss. Entries of `models` that are None (not yet
    downloaded) are skipped. The error suggests a command with `paths` reordered.
    """
    reference = models[0]
    if not reference or not reference.is_quantized:
        return
    for index, model in enumerate(models):
        if model and not model.is_quantized and model.base_model == reference.base_model:
            reordered = [paths[index], *paths[:index], *paths[index + 1 :]]
            command = "report" if request.command == "report" else "compare"
            raise UsageError(
                f"The reference comes first, but {reference.name} is quantized and {model.name} is "
                f"the same model at full precision. Use this order, with the same options:\n"
                f"  {shlex.join(['gguf-glue', command, *map(str, reordered)])}"
            )
