"""List the GGUF files that Ollama, LM Studio, llama.cpp and huggingface_hub have downloaded.

The fields of the three dataclasses are the keys of `models --json`, and part of the Python API.
"""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from subprocess import list2cmdline
from typing import NamedTuple

from huggingface_hub import constants
from platformdirs import user_cache_path

from gguf_glue.errors import GlueError
from gguf_glue.models import ollama
from gguf_glue.models.gguf import metadata
from gguf_glue.models.gguf.file_names import (
    QUANT_TAG,
    get_model_name,
    is_draft_model,
    list_first_shards,
)
from gguf_glue.models.source import create_local_source
from gguf_glue.records import FULL_PRECISION_TYPES

_OLLAMA = "Ollama"


@dataclass(frozen=True)
class LocalFile:
    """One quantization of a model."""

    name: str
    argument: str  # the command-line argument that selects it
    source: str  # the program that downloaded it
    type: str  # the quantization type, such as Q4_K_M
    bytes: int


@dataclass(frozen=True)
class LocalModel:
    """The local files that share one base model."""

    name: str
    files: list[LocalFile]  # the most precise first
    command: str | None  # compares or sweeps `files`; None for a single quantized file


@dataclass(frozen=True)
class ModelCatalog:
    """The result of `gguf-glue models`."""

    models: list[LocalModel]
    skipped: list[str]  # the error message for each file that cannot be used
    folders: list[str]  # the directories that were searched


class _Store(NamedTuple):
    """A directory in which `program` keeps GGUF files."""

    program: str
    directory: Path
    glob_pattern: str = "**/*.gguf"


class _StoreEntry(NamedTuple):
    program: str
    name: str
    path: Path  # of the first shard, or for Ollama of the manifest


def scan_local_stores() -> ModelCatalog:
    """Return the GGUF files in every program's store, grouped by base model.

    Auxiliary and draft files are omitted, and a file with several names is listed once. An unusable
    file adds its error message to `skipped` instead of raising.
    """
    files_by_base_model: dict[str, list[LocalFile]] = {}
    skip_reasons = []
    seen_paths = set()
    for entry in _iter_store_entries():
        is_ollama = entry.program == _OLLAMA
        try:
            path = ollama.find_model_blob(entry.name, entry.path) if is_ollama else entry.path
            if path.resolve() in seen_paths or metadata.is_auxiliary_file(path):
                continue
            seen_paths.add(path.resolve())
            if is_ollama:
                metadata.require_no_multimodal_tensors(path, entry.name)
            file = LocalFile(
                name=entry.name,
                argument=entry.name if is_ollama else str(path),
                source=entry.program,
                type=metadata.read_quant_type(path),
                bytes=create_local_source(path).bytes,
            )
            files_by_base_model.setdefault(metadata.read_base_model_digest(path), []).append(file)
        except (GlueError, OSError) as error:
            skip_reasons.append(str(error))

    models = [_create_local_model(files) for files in files_by_base_model.values()]
    directories = ollama.list_store_directories() + [store.directory for store in _list_stores()]
    return ModelCatalog(
        models=sorted(models, key=lambda model: model.name.lower()),
        skipped=skip_reasons,
        folders=[str(directory) for directory in directories],
    )


def _list_stores() -> list[_Store]:
    """Return the download directories of LM Studio, llama.cpp and huggingface_hub."""
    default_llama_cache = user_cache_path("llama.cpp", appauthor=False, opinion=False)
    return [
        _Store("LM Studio", Path.home() / ".lmstudio/models"),
        _Store("LM Studio", Path.home() / ".cache/lm-studio/models"),
        _Store("llama.cpp", Path(os.environ.get("LLAMA_CACHE") or default_llama_cache)),
        _Store("Hugging Face", Path(constants.HF_HUB_CACHE), "models--*/snapshots/*/**/*.gguf"),
    ]


def _iter_store_entries() -> Iterator[_StoreEntry]:
    """Yield Ollama's manifests, then the first shard of each model in the other stores.

    Ollama names that end in ":latest" follow the other Ollama names. Draft heads in the other
    stores are omitted.
    """
    manifest_paths = ollama.list_manifests()
    # A file is listed under its first name, and any other tag is more informative than `latest`.
    for name in sorted(manifest_paths, key=lambda name: name.endswith(":latest")):
        yield _StoreEntry(_OLLAMA, name, manifest_paths[name])
    for store in _list_stores():
        for path in list_first_shards(sorted(store.directory.glob(store.glob_pattern))):
            if not is_draft_model(path):
                yield _StoreEntry(store.program, get_model_name(path), path)


def _create_local_model(files: list[LocalFile]) -> LocalModel:
    """Return the catalog entry for `files` of one base model, named after the largest.

    The name has no quantization tag, and the files are sorted largest first.
    """
    files = sorted(files, key=lambda file: -file.bytes)
    name = QUANT_TAG.sub("", files[0].name).strip("-_.: ")
    return LocalModel(name, files, _format_suggested_command(files))


def _format_suggested_command(files: list[LocalFile]) -> str | None:
    """Return a shell command that compares `files`, or that sweeps a single full-precision file.

    None for a single quantized file.
    """
    if len(files) > 1:
        subcommand = "compare"
    elif files[0].type in FULL_PRECISION_TYPES:
        subcommand = "sweep"
    else:
        return None
    arguments = ["gguf-glue", subcommand, *(file.argument for file in files)]
    return list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
