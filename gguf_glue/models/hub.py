"""List the GGUF models in a Hugging Face repo, and download them permanently or temporarily."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from huggingface_hub import constants

from gguf_glue.common import hub_client
from gguf_glue.common.digests import compute_digest
from gguf_glue.common.hub_client import HubFile
from gguf_glue.common.progress import Progress
from gguf_glue.errors import GlueError, build_unknown_name_error
from gguf_glue.models.gguf.file_names import (
    QUANT_TAG,
    get_model_name,
    is_draft_model,
    list_shard_paths,
)
from gguf_glue.models.gguf.hashing import combine_shard_hashes
from gguf_glue.models.source import ModelSource, create_local_source
from gguf_glue.models.workspace import Workspace

# The first part of a file that was split at byte offsets, as by `split`, and not into GGUF shards.
_FIRST_BYTE_SPLIT_PART = re.compile(r"(?P<joined_name>.*\.gguf)(\.part0*1of\d+|-split-a|\.a)")
_MIN_MODEL_TO_IMATRIX_SIZE_RATIO = 50


@dataclass(frozen=True)
class HubModel(ModelSource):
    """A model that is not yet downloaded. Its `path` is relative to the repo."""

    is_local = False

    files: tuple[HubFile, ...] = ()  # its shards, in order

    @contextmanager
    def fetch(self, workspace: Workspace) -> Iterator[ModelSource]:
        """Download the shards to the hub's cache, and yield them as a local model.

        Under --no-keep they go to a locked scratch directory instead, so that `discard` deletes
        none of the user's files. Partial downloads in that directory are deleted first.
        """
        if workspace.keep_models:
            yield self._download_shards(directory=None)
            return
        with workspace.lock_scratch_directory(self._scratch_key) as scratch_directory:
            # huggingface_hub never resumes a partial download.
            for partial_path in scratch_directory.rglob("*.incomplete"):
                partial_path.unlink()
            yield self._download_shards(scratch_directory)

    def discard(self, workspace: Workspace) -> None:
        """Delete the shards if they were downloaded under --no-keep."""
        workspace.delete_scratch_directory(self._scratch_key)

    def _download_shards(self, directory: Path | None) -> ModelSource:
        """Download all shards, and return them as a local model.

        They go to `directory`, or to the hub's cache if that is None.
        """
        shard_paths = [file.download(directory) for file in self.files]
        return self.to_local_source(shard_paths[0])

    @property
    def _scratch_key(self) -> str:
        """A digest of the shards' repo and file names, which names the scratch directory."""
        return compute_digest([(file.repo, str(file.name)) for file in self.files])


def prepare_downloads(
    sources: Iterable[ModelSource], workspace: Workspace, max_concurrent_models: int
) -> None:
    """Check the disk space for the hub models among `sources`, and log their sizes.

    Under --no-keep, at most `max_concurrent_models` of them are on the disk at a time. Creates the
    download directory, and raises GlueError if it has too little free space.
    """
    # Keyed by files, because sources that differ only in their KV cache type share a download.
    bytes_by_files = {
        source.files: source.bytes for source in sources if isinstance(source, HubModel)
    }
    if not bytes_by_files:
        return
    directory = workspace.require_disk_space(
        description="The downloads",
        permanent_directory=Path(constants.HF_HUB_CACHE),
        file_sizes=list(bytes_by_files.values()),
        hint="Free disk space, or select one file as owner/repo:Q4_K_M",
        max_concurrent_files=max_concurrent_models,
    )
    bytes_by_name = {str(files[0].name): size for files, size in bytes_by_files.items()}
    workspace.log_planned_files("Downloading", directory, bytes_by_name)


def list_repo_models(repo: str, tag: str | None, progress: Progress) -> list[ModelSource]:
    """Return all the models in `repo`, or only the one that matches the quantization `tag`.

    If the hub is unreachable, a cached model can satisfy a request with `tag`. Raises if no model
    matches. Auxiliary files and incomplete sets of shards are omitted, and so are files split at
    byte offsets, with a warning if there is no `tag`.
    """
    try:
        files = hub_client.list_files(repo)
    except hub_client.HubUnreachableError:
        # The cache may hold only part of the repo, so it can only answer a request for one tag.
        if tag:
            cached_models = _group_files_into_models(hub_client.list_cached_files(repo))
            if cached_model := _find_model_by_tag(cached_models, tag):
                return [cached_model]
        raise

    models = _group_files_into_models(files)
    tagged_model = _find_model_by_tag(models, tag) if tag else None
    if tagged_model:
        return [tagged_model]
    _report_byte_split_files(files, tag, progress)
    if not models:
        raise GlueError(f"{repo} holds no GGUF model. Look for a repo whose name ends in -GGUF.")
    if tag:
        raise build_unknown_name_error(f"quantization of {repo}", tag, map(_extract_tag, models))
    return list(models.values())


def _report_byte_split_files(files: list[HubFile], tag: str | None, progress: Progress) -> None:
    """Report the models in `files` that are split at byte offsets, which llama.cpp cannot read.

    Without `tag`, each gives a warning on `progress`. With `tag`, there are no warnings, and one
    that matches `tag` raises GlueError.
    """
    for file in files:
        match = _FIRST_BYTE_SPLIT_PART.fullmatch(str(file.name))
        if not match:
            continue
        problem = (
            f"{match['joined_name']} is cut into parts that llama.cpp cannot read. Download them, "
            "join them with `cat`, and name that file."
        )
        if not tag:
            progress.warn(f"Skipped: {problem}")
        elif _matches_tag(match["joined_name"], tag):
            raise GlueError(problem)


def _group_files_into_models(files: list[HubFile]) -> dict[str, ModelSource]:
    """Return the models that have all their shards in `files`, by the first shard's name.

    Importance matrices, projectors and draft heads are omitted. A fully cached model is a local
    source.
    """
    gguf_files = {file.name: file for file in files if file.name.suffix == ".gguf"}
    models = {}
    for name in sorted(gguf_files):
        shard_names = list_shard_paths(name)
        is_first_shard = name == shard_names[0]
        has_all_shards = all(shard_name in gguf_files for shard_name in shard_names)
        if is_first_shard and has_all_shards and not _is_auxiliary_file(gguf_files[name], files):
            shards = tuple(gguf_files[shard_name] for shard_name in shard_names)
            models[str(name)] = _create_source(shards)
    return models


def _create_source(shards: tuple[HubFile, ...]) -> ModelSource:
    """Return a local source if all `shards` are in the hub's cache, or else a HubModel."""
    first_shard = shards[0]
    if first_shard.cached_path and all(shard.cached_path for shard in shards):
        return replace(create_local_source(first_shard.cached_path), origin=shards)
    return HubModel(
        path=Path(first_shard.name),
        base_name=get_model_name(first_shard.name),
        known_sha256=combine_shard_hashes([shard.sha256 or "" for shard in shards]),
        bytes=sum(shard.size for shard in shards),
        origin=shards,
        files=shards,
    )


def _is_auxiliary_file(file: HubFile, repo_files: list[HubFile]) -> bool:
    """Return whether `file` is an importance matrix, a projector or a draft head.

    Before the download only the name and the size are known. A model that was quantized with an
    importance matrix often has "imatrix" in its name too, but is large and has a quantization tag.
    """
    name = file.name.name.lower()
    max_size = max(repo_file.size for repo_file in repo_files)
    is_small = _MIN_MODEL_TO_IMATRIX_SIZE_RATIO * file.size < max_size
    has_quant_tag = bool(re.search(r"q\d", name))
    is_imatrix = "imatrix" in name and (is_small or not has_quant_tag)
    return is_imatrix or "mmproj" in name or is_draft_model(file.name)


def _find_model_by_tag(models: dict[str, ModelSource], tag: str) -> ModelSource | None:
    """Return the first of `models` whose file name matches `tag`, as llama.cpp chooses it.

    None if there is no match.
    """
    return next((source for name, source in models.items() if _matches_tag(name, tag)), None)


def _matches_tag(file_name: str, tag: str) -> bool:
    """Return whether `file_name` contains `tag` between separators, ignoring case.

    A ".gguf" suffix of `tag` is ignored. An underscore is not a separator.
    """
    pattern = rf"(^|[-./]){re.escape(tag.removesuffix('.gguf'))}[.-]"
    return bool(re.search(pattern, file_name, re.IGNORECASE))


def _extract_tag(file_name: str) -> str:
    """Return the last quantization tag in `file_name`, or the model's name if it has none."""
    tags: list[str] = QUANT_TAG.findall(file_name)
    return tags[-1] if tags else get_model_name(Path(file_name))
