"""Download and convert the small model that the `demo` command uses."""

from dataclasses import replace
from pathlib import Path

from gguf_glue.common import hub_client
from gguf_glue.common.digests import compute_digest
from gguf_glue.common.scoring_version import get_version_id
from gguf_glue.models.generated_model import GeneratedModel
from gguf_glue.models.quantize.convert import CHECKPOINT_FILES, convert_smollm2
from gguf_glue.models.workspace import Workspace

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
# This model's rows are too short for K-quants: its "Q4_K_M" would have 6 bits per weight.
QUANTS = ("Q8_0", "Q4_0")


def download_checkpoint(repo: str = REPO) -> Path:
    """Return the directory of `repo`'s safetensors checkpoint, downloading it if not cached."""
    hint = "Check the network, or use a GGUF file of your own: gguf-glue sweep MODEL --tasks demo"
    return hub_client.download_snapshot(repo, CHECKPOINT_FILES, repo_type="model", hint=hint)


def ensure_f16_model(workspace: Workspace) -> Path:
    """Return the path of the demo's F16 file in `workspace`, generating it if it is missing.

    The file is kept even under --no-keep.
    """
    _owner, repo_name = REPO.split("/")
    model_name = f"{repo_name}-F16"
    model = GeneratedModel(
        path=Path(f"{model_name}.gguf"),
        base_name=model_name,
        recipe_digest=compute_digest(REPO, get_version_id("quantizer")),
        log_prefix=f"Fetching {REPO} to make",
        write_file=_download_and_convert,
    )
    with model.fetch(replace(workspace, keep_models=True)) as local_model:
        return local_model.path


def _download_and_convert(output_path: Path) -> None:
    """Download the demo's checkpoint and write it to `output_path` as an F16 GGUF file."""
    convert_smollm2(download_checkpoint(), output_path)
