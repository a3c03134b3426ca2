"""Resolve a model argument: a file, a directory, an Ollama name or a Hugging Face repo."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gguf_glue import defaults
from gguf_glue.common.formatting import join_with_and
from gguf_glue.common.paths import parse_user_path, split_name_suffix
from gguf_glue.common.progress import Progress
from gguf_glue.engine.worker_process import Worker
from gguf_glue.errors import GlueError, UnsupportedError, UsageError, build_unknown_name_error
from gguf_glue.models import directories, hub, ollama
from gguf_glue.models.gguf import metadata
from gguf_glue.models.gguf.file_names import QUANT_TAG
from gguf_glue.models.source import ModelSource, create_local_source
from gguf_glue.records import Run

_KV_SUFFIX = re.compile(r"@kv=(?P<kv_type>\w*)$", re.IGNORECASE)
_REMOVED_QUANT_TYPE = re.compile(r"(?P<replacement>Q4_0|IQ4_NL)_[48]_[48]", re.IGNORECASE)
_HUB_REFERENCE = re.compile(r"(?:hf\.co/)?(?P<repo>\w[\w.-]*/[\w.-]+)(?::(?P<tag>[\w.-]+))?")


class _HubReference(NamedTuple):
    repo: str
    tag: str | None


def resolve_models(
    argument: str | Path, worker: Worker, progress: Progress, *, one_base_model: bool
) -> list[ModelSource]:
    """Return the models that `argument` names, the largest (most precise) first.

    `argument` is a file, a directory, an Ollama name or a Hugging Face repo, and may end in
    @kv=TYPE and @name=NAME. A `Path` is never taken as an Ollama name or a repo. With
    `one_base_model`, a directory's files must all be quantizations of one base model. No model is
    downloaded. Raises if there is no supported model, or if @name= applies to several.
    """
    argument, display_name = split_name_suffix(argument)
    location, kv_type = _split_kv_suffix(str(argument))
    sources = _resolve_location(
        location,
        worker,
        progress,
        is_path=isinstance(argument, Path),
        one_base_model=one_base_model,
    )
    if display_name and len(sources) > 1:
        raise UsageError(
            f"@name={display_name} needs a single model, but {argument} holds several models. "
            "Pass one file."
        )
    return [
        replace(source, kv_type=kv_type, base_name=display_name or source.base_name)
        for source in sources
    ]


def require_same_base_model(source: ModelSource, runs: dict[ModelSource, Run]) -> None:
    """Raise if `source` and another model in `runs` come from one repo but differ in base model.

    This applies only to a repo that was requested without a tag. It is checked after scoring,
    because a file's base model is unknown until it is downloaded.
    """
    if not source.is_from_full_repo:
        return
    for other_source, other_run in runs.items():
        is_same_repo = other_source.is_from_full_repo and other_source.repo == source.repo
        if is_same_repo and other_run.model.base_model != runs[source].model.base_model:
            raise _build_mixed_models_error(source.repo, [other_source.name, source.name])


def _split_kv_suffix(argument: str) -> tuple[str, str]:
    """Return `argument` without its @kv=TYPE suffix, and that KV cache type or the default.

    The type is returned in lower case. Raises if it is unknown.
    """
    match = _KV_SUFFIX.search(argument)
    kv_type = match["kv_type"].lower() if match else defaults.KV_TYPE
    if kv_type not in defaults.KV_BITS:
        raise build_unknown_name_error("KV cache type", kv_type, defaults.KV_BITS)
    return _KV_SUFFIX.sub("", argument), kv_type


def _resolve_location(
    location: str, worker: Worker, progress: Progress, *, is_path: bool, one_base_model: bool
) -> list[ModelSource]:
    """Return the supported models at `location`, the largest first. Raise if there is none.

    `location` is a file, a directory or, unless `is_path`, an Ollama name or a Hugging Face repo.
    An existing path takes precedence. Each result records its repo, and whether it was named
    directly. With `one_base_model`, a directory with several base models raises GlueError.
    """
    path = parse_user_path(location)
    if not is_path and not path.exists() and (ollama_name := ollama.resolve_model_name(location)):
        return [_resolve_ollama_model(ollama_name, worker)]

    hub_reference = None if is_path else _parse_hub_reference(location)
    if hub_reference:
        sources = [
            replace(source, repo=hub_reference.repo, is_from_full_repo=not hub_reference.tag)
            for source in hub.list_repo_models(hub_reference.repo, hub_reference.tag, progress)
        ]
    elif path.is_dir():
        sources = _list_directory_models(path, worker, progress, one_base_model=one_base_model)
    elif not path.exists() and not path.suffix and _HUB_REFERENCE.fullmatch(location):
        raise GlueError(f"{path} does not exist. For a repo on the hub, write hf.co/{location}.")
    else:
        sources = [create_local_source(path)]

    supported_sources = _inspect_sources(sources, worker, progress)
    if not supported_sources:
        raise GlueError(f"{location} holds no model that llama.cpp can read. Pass another model.")
    return [replace(source, is_implicit=source.path != path) for source in supported_sources]


def _inspect_sources(
    sources: list[ModelSource], worker: Worker, progress: Progress
) -> list[ModelSource]:
    """Return the supported `sources`, the largest first, with their display names and kinds set.

    An unsupported model is skipped with a warning, or raises UnsupportedError if it is the only
    one. A duplicate name gets its directory's name as a prefix, if the model is from the hub or
    that directory is named like a quantization tag.
    """
    name_counts = Counter(source.base_name for source in sources)
    supported_sources = []
    # Among the files of one base model, the largest has the most bits per weight.
    for source in sorted(sources, key=lambda source: (-source.bytes, source.path)):
        try:
            inspected = _inspect_source(source, worker)
        except UnsupportedError as error:
            if len(sources) == 1:
                raise
            progress.warn(f"Skipped: {error}")
            continue
        if name_counts[inspected.base_name] > 1:
            inspected = _add_directory_to_name(inspected)
        supported_sources.append(inspected)
    return supported_sources


def _inspect_source(source: ModelSource, worker: Worker) -> ModelSource:
    """Return `source`, with the name and kind from its header if local. Raise if unsupported.

    A model that is not local is checked only by its name, for a removed type such as Q4_0_4_4.
    """
    if source.is_local:
        name, kind = worker.call(source.path, metadata.read_name_and_kind, source.path)
        return replace(source, base_name=name, kind=kind)
    if removed_type := _REMOVED_QUANT_TYPE.search(source.base_name):  # avoids a useless download
        raise UnsupportedError(
            f"{source.path} is not supported: llama.cpp no longer reads {removed_type[0]}. "
            f"Get the {removed_type['replacement']} file, which is now as fast."
        )
    return source


def _add_directory_to_name(source: ModelSource) -> ModelSource:
    """Return `source` with its parent directory's name as a prefix of its display name.

    Reports publish model names, so `source` is returned unchanged unless it is from the hub or the
    directory's name is a quantization tag.
    """
    directory_name = source.path.parent.name
    if source.repo or QUANT_TAG.fullmatch(directory_name):
        return replace(source, base_name=f"{directory_name}-{source.base_name}")
    return source


def _resolve_ollama_model(ollama_name: str, worker: Worker) -> ModelSource:
    """Return the source for an installed Ollama model.

    Its display name includes the quantization type, which a tag such as `latest` does not state.
    Raises if the model is damaged or unsupported, as one with vision or audio tensors is.
    """
    blob_path = ollama.find_model_blob(ollama_name, ollama.list_manifests()[ollama_name])
    worker.call(ollama_name, metadata.require_no_multimodal_tensors, blob_path, ollama_name)
    _, kind = worker.call(ollama_name, metadata.read_name_and_kind, blob_path)
    quant_type = worker.call(ollama_name, metadata.read_quant_type, blob_path)
    display_name = ollama_name
    if quant_type.lower() not in ollama_name.lower():
        display_name = f"{ollama_name} ({quant_type})"
    source = create_local_source(blob_path)
    return replace(source, base_name=display_name, kind=kind, ollama_name=ollama_name)


def _parse_hub_reference(location: str) -> _HubReference | None:
    """Return the repo and tag in a `location` of the form [hf.co/]OWNER/REPO[:TAG], or else None.

    Also None if it could be a local path: if it exists or, without a tag, ends in .gguf or has an
    existing parent directory. A mistyped path must not be sent over the network.
    """
    match = _HUB_REFERENCE.fullmatch(location)
    if not match or Path(location).exists():
        return None
    if not match["tag"] and (location.endswith(".gguf") or Path(location).parent.is_dir()):
        return None
    return _HubReference(match["repo"], match["tag"])


def _list_directory_models(
    directory: Path, worker: Worker, progress: Progress, *, one_base_model: bool
) -> list[ModelSource]:
    """Return the models in `directory`, with a warning for each unsupported file.

    Raises GlueError if there is none or, with `one_base_model`, if they have several base models.
    """
    scan = worker.call(f"A file in {directory}", directories.scan_directory, directory)
    for reason in scan.skip_reasons:
        progress.warn(f"Skipped: {reason}")
    if not scan.base_model_digests:
        raise GlueError(f"{directory} holds no GGUF model. Give a GGUF file, or a folder of them.")
    names_by_base_model = {digest: path.name for path, digest in scan.base_model_digests.items()}
    if one_base_model and len(names_by_base_model) > 1:
        raise _build_mixed_models_error(str(directory), list(names_by_base_model.values())[:2])
    return [create_local_source(path) for path in scan.base_model_digests]


def _build_mixed_models_error(location: str, example_names: list[str]) -> GlueError:
    """Return the error for a directory or repo whose files have different base models."""
    return GlueError(
        f"{location} holds different models, such as {join_with_and(example_names)}. "
        "Pass the files to compare explicitly, with the reference first."
    )
