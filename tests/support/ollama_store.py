"""Write models to ./ollama, which tests/conftest.py sets as OLLAMA_MODELS."""

import hashlib
import json
import shutil
from pathlib import Path

OLLAMA_DIRECTORY = Path("ollama")


def add_ollama_model(name, namespace="library", **paths_by_layer_type):
    """Install MODEL:TAG `name` with the given files as its layers. Return its manifest's path."""
    blobs_directory = OLLAMA_DIRECTORY / "blobs"
    blobs_directory.mkdir(parents=True, exist_ok=True)
    layers = []
    for layer_type, path in paths_by_layer_type.items():
        sha256 = hashlib.sha256(Path(path).read_bytes()).hexdigest()
        shutil.copyfile(path, blobs_directory / f"sha256-{sha256}")
        media_type = f"application/vnd.ollama.image.{layer_type}"
        layers.append({"mediaType": media_type, "digest": f"sha256:{sha256}"})
    model, tag = name.split(":")
    manifest_path = OLLAMA_DIRECTORY / "manifests/registry.ollama.ai" / namespace / model / tag
    manifest_path.parent.mkdir(parents=True, exist_ok=True)
    manifest_path.write_text(json.dumps({"schemaVersion": 2, "layers": layers or None}))
    return manifest_path
