"""Validate a recipe against a full-precision GGUF file, and quantize the file by it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gguf_glue.engine.llama.log import Log
from gguf_glue.engine.llama.quantize import ImportanceMatrix, get_tensor_types, quantize
from gguf_glue.errors import GlueError, ModelError
from gguf_glue.models.gguf.header import TensorInfo
from gguf_glue.models.gguf.metadata import read_model_tensors
from gguf_glue.models.quantize.imatrix import read_imatrix
from gguf_glue.models.quantize.recipes import is_quantizable, resolve_overrides
from gguf_glue.records import FULL_PRECISION_TYPES, Recipe

# Captures a tensor's name and its output type from a line in the log of a dry run.
_DRY_RUN_TENSOR_LINE = re.compile(r"\] (\S+) +- .* MiB \((\w+)\)")


class PlannedFile(NamedTuple):
    """The predicted sizes of a quantized file."""

    tensor_bytes: dict[str, int]  # by tensor name
    bytes: int  # including the header


@dataclass(frozen=True)
class Quantizer:
    """llama.cpp's quantizer, configured for one sweep. It is picklable, for worker processes."""

    imatrix_path: Path | None
    threads: int

    def plan_file(self, source_path: Path, recipe: Recipe) -> PlannedFile:
        """Return the sizes of the file that `write_file` would produce, from a dry run.

        Raises if `source_path` is already quantized, if `recipe` or the importance matrix cannot be
        applied to it, or if `recipe` needs an importance matrix and has none.
        """
        tensors = read_model_tensors(source_path)
        _require_full_precision(source_path, tensors)
        self._require_matching_imatrix(source_path, tensors)
        override_types = resolve_overrides(recipe, tensors)
        log = self._run_llama_quantize(source_path, recipe, output_path=None)
        if "will require an imatrix" in log.text:
            raise _build_missing_imatrix_error(recipe)

        output_types = {tensor.name: tensor.type_name for tensor in tensors}
        for name, type_name in _DRY_RUN_TENSOR_LINE.findall(log.text):
            output_types[name] = type_name.upper()
        _require_overrides_applied(recipe, override_types, output_types)
        tensor_bytes = {
            tensor.name: _compute_tensor_bytes(tensor, output_types[tensor.name])
            for tensor in tensors
        }
        header_bytes = min(tensor.file_offset for tensor in tensors)
        return PlannedFile(tensor_bytes, header_bytes + sum(tensor_bytes.values()))

    def check_imatrix_coverage(self, source_path: Path) -> str | None:
        """Return a warning if the importance matrix lacks a quantizable blk.* tensor of the model.

        None if it covers all of those in `source_path`, or if there is no importance matrix.
        """
        if not self.imatrix_path:
            return None
        names = [
            tensor.name
            for tensor in read_model_tensors(source_path)
            if is_quantizable(tensor) and tensor.name.startswith("blk.")
        ]
        imatrix = read_imatrix(self.imatrix_path)
        missing_names = [name for name in names if name not in imatrix]
        if not missing_names:
            return None
        covered_count = len(names) - len(missing_names)
        return (
            f"{self.imatrix_path} covers {covered_count} of {len(names)} matrices. "
            f"{missing_names[0]} and any others are quantized without it."
        )

    def write_file(self, source_path: Path, recipe: Recipe, output_path: Path) -> None:
        """Quantize `source_path` to `output_path`. Raise if llama.cpp ignored an override."""
        self._run_llama_quantize(source_path, recipe, output_path)
        output_types = {tensor.name: tensor.type_name for tensor in read_model_tensors(output_path)}
        override_types = resolve_overrides(recipe, read_model_tensors(source_path))
        _require_overrides_applied(recipe, override_types, output_types)

    def _require_matching_imatrix(self, source_path: Path, tensors: list[TensorInfo]) -> None:
        """Raise if there is an importance matrix, and it has an entry for none of `tensors`."""
        if not self.imatrix_path:
            return
        imatrix = read_imatrix(self.imatrix_path)
        if not any(tensor.name in imatrix for tensor in tensors):
            raise GlueError(
                f"--imatrix {self.imatrix_path} has no entry for any tensor of {source_path}. "
                "Pass an importance matrix that was generated for this model."
            )

    def _run_llama_quantize(
        self, source_path: Path, recipe: Recipe, output_path: Path | None
    ) -> Log:
        """Run llama.cpp's quantizer and return its log. Without `output_path` it is a dry run.

        It uses the importance matrix, if any, unless `recipe` disables it.
        """
        imatrix: ImportanceMatrix = {}
        if self.imatrix_path and not recipe.imatrix_disabled:
            imatrix = read_imatrix(self.imatrix_path)
        return quantize(
            source_path, output_path, recipe.quant, imatrix, self.threads, recipe.patterns
        )


def _require_full_precision(source_path: Path, tensors: list[TensorInfo]) -> None:
    """Raise if any of the `tensors` of `source_path` is already quantized."""
    quantized_types = sorted({tensor.type_name for tensor in tensors} - FULL_PRECISION_TYPES)
    if quantized_types:
        raise GlueError(
            f"{source_path} is already quantized (it has {', '.join(quantized_types)} tensors), "
            "and quantizing it again would add error. Pass the model's F16, BF16 or F32 file."
        )


def _build_missing_imatrix_error(recipe: Recipe) -> GlueError:
    """Return the error for a `recipe` that llama.cpp cannot apply without an importance matrix."""
    message = f"{recipe} needs an importance matrix. Remove it from --quants"
    if recipe.imatrix_disabled:
        return GlueError(f"{message}.")
    return GlueError(
        f"{message} or pass --imatrix FILE: llama-imatrix generates one, and many repos have one."
    )


def _require_overrides_applied(
    recipe: Recipe, override_types: dict[str, str], output_types: dict[str, str]
) -> None:
    """Raise if a tensor's entry in `output_types` differs from its entry in `override_types`."""
    for name, expected_type in override_types.items():
        if output_types[name] != expected_type:
            raise ModelError(
                f"In {recipe}, llama.cpp quantizes {name} to {output_types[name].lower()} instead "
                f"of {expected_type.lower()}. Remove that tensor's override from the recipe."
            )


def _compute_tensor_bytes(tensor: TensorInfo, type_name: str) -> int:
    """Return the size that `tensor` has when it is stored as the ggml type `type_name`."""
    tensor_type = get_tensor_types()[type_name]
    return tensor.element_count // tensor_type.block_size * tensor_type.block_bytes
