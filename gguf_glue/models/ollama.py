"""Find models in Ollama's store. Nothing is ever written to it."""

import json
import os
import re
from difflib import get_close_matches
from pathlib import Path

from gguf_glue.errors import GlueError, UnsupportedError, UsageError

HUB_FALLBACK_HINT = (
    "Ollama patches some of its files as it loads them, and llama.cpp does not. Get this model as "
    "a GGUF from the Hugging Face Hub, and name it as owner/repo:Q4_K_M."
)
_DEFAULT_HOST = "registry.ollama.ai"
_DEFAULT_NAMESPACE = "library"
_MEDIA_TYPE_PREFIX = "application/vnd.ollama.image."
_NAME_WITH_TAG = re.compile(r"\w[\w.-]+:\w[\w.-]*")
_BLOB_DIGEST = re.compile(r"sha256[:-](?P<sha256>[0-9a-fA-F]{64})")


def list_store_directories() -> list[Path]:
    """Return $OLLAMA_MODELS if it is set, or else the user's store and the system service's."""
    if configured_directory := os.environ.get("OLLAMA_MODELS", "").strip("\"' "):
        return [Path(configured_directory)]
    return [Path.home() / ".ollama/models", Path("/usr/share/ollama/.ollama/models")]


def list_manifests() -> dict[str, Path]:
    """Return the manifest path of each installed model, by its name in `ollama list`.

    Unreadable stores are skipped. If several stores have a name, the first one's manifest is used.
    """
    manifest_paths = {}
    for directory in reversed(list_store_directories()):  # so that the first store has priority
        if os.access(directory, os.R_OK):
            for path in sorted(directory.glob("manifests/*/*/*/[!.]*")):
                manifest_paths[_format_model_name(path)] = path
    return manifest_paths


def resolve_model_name(argument: str) -> str | None:
    """Return the name of the installed Ollama model that `argument` refers to.

    Matching ignores case, and the tag defaults to "latest". Returns None if `argument` is not an
    Ollama name, and raises UsageError with similar names if it is one but is not installed.
    """
    installed_names = {name.lower(): name for name in list_manifests()}
    key = argument.lower().removeprefix(f"{_DEFAULT_HOST}/{_DEFAULT_NAMESPACE}/")
    if name := installed_names.get(key) or installed_names.get(f"{key}:latest"):
        return name

    names_with_other_tag = [
        name for name in installed_names.values() if _strip_tag(name.lower()) == _strip_tag(key)
    ]
    is_installed_model = bool(names_with_other_tag) and "/" not in argument
    if not (_NAME_WITH_TAG.fullmatch(argument) or is_installed_model):
        return None
    similar_keys = get_close_matches(key, installed_names, n=5, cutoff=0.5)
    suggestions = names_with_other_tag or [installed_names[match] for match in similar_keys]
    if suggestions:
        hint = f"The nearest are: {', '.join(suggestions)}."
    else:
        hint = "`gguf-glue models` lists the installed models."
    raise UsageError(
        f"{argument} is neither a file nor an Ollama model in {list_store_directories()[0]}. "
        f"{hint} To download it, run `ollama pull {argument}`."
    )


def find_model_blob(name: str, manifest_path: Path) -> Path:
    """Return the path of the GGUF blob that the manifest of the Ollama model `name` refers to.

    Raises UnsupportedError for a cloud model, a model with a LoRA adapter or one that is not GGUF,
    and GlueError if the manifest is damaged or the blob is missing.
    """
    damaged_error = GlueError(
        f"Ollama's {name} is damaged or incomplete. Run `ollama pull {name}`."
    )
    try:
        layer_digests = _read_layer_digests(manifest_path)
        digest_match = _BLOB_DIGEST.fullmatch(layer_digests.get("model", ""))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise damaged_error from None

    if not layer_digests or (name.endswith("cloud") and "model" not in layer_digests):
        raise UnsupportedError(
            f"{name} runs in Ollama's cloud, and has no file here. Pull a tag that runs locally."
        )
    if "adapter" in layer_digests:
        raise UnsupportedError(
            f"{name} has a LoRA adapter, and its file alone is only the base model. Merge the two "
            "with llama-export-lora, and name that file."
        )
    if "model" not in layer_digests:
        raise UnsupportedError(f"{name} is not kept as a GGUF file. Pull a tag such as q4_K_M.")
    if not digest_match:
        raise damaged_error
    store_directory = manifest_path.parents[4]  # above manifests/HOST/NAMESPACE/MODEL/TAG
    blob_path = store_directory / f"blobs/sha256-{digest_match['sha256']}"
    if not blob_path.is_file():
        raise damaged_error
    return blob_path


def _read_layer_digests(manifest_path: Path) -> dict[str, str]:
    """Return the digest of each layer in a manifest, by layer type, such as "model"."""
    layers = json.loads(manifest_path.read_bytes())["layers"] or []
    return {
        layer["mediaType"].removeprefix(_MEDIA_TYPE_PREFIX): layer["digest"] for layer in layers
    }


def _format_model_name(manifest_path: Path) -> str:
    """Return a manifest's model name, omitting the default host and namespace as Ollama does."""
    host, namespace, model, tag = manifest_path.parts[-4:]
    if host != _DEFAULT_HOST:
        return f"{host}/{namespace}/{model}:{tag}"
    if namespace != _DEFAULT_NAMESPACE:
        return f"{namespace}/{model}:{tag}"
    return f"{model}:{tag}"


def _strip_tag(model_name: str) -> str:
    """Return `model_name` without its ":tag" suffix."""
    return model_name.partition(":")[0]
