"""Find the GGUF models in a directory."""

import re
from pathlib import Path
from typing import NamedTuple

from gguf_glue.errors import UnsupportedError
from gguf_glue.models.gguf import metadata
from gguf_glue.models.gguf.file_names import is_draft_model, list_first_shards
from gguf_glue.models.gguf.header import is_gguf

_GLOB_PATTERNS = (
    "[!.]*",
    "[!.]*/[!.]*",  # shards often have their own subdirectory
    "snapshots/*/[!.]*",  # the same two levels, for a repo in the Hugging Face cache
    "snapshots/*/*/[!.]*",
)
# Ollama's unfinished downloads, and the Hugging Face cache's blobs, which snapshots/ links to.
_IGNORED_BLOB_NAME = re.compile("-partial|^[0-9a-f]{64}$")


class DirectoryScan(NamedTuple):
    base_model_digests: dict[Path, str]  # by the path of each model's first shard
    skip_reasons: list[str]  # one for each file that llama.cpp does not support


def scan_directory(directory: Path) -> DirectoryScan:
    """Return the base model digest of each model in `directory`, without auxiliary or draft files.

    The search covers one level of subdirectories, and the snapshots of a repo in the Hugging Face
    cache. A file that llama.cpp does not support gives a skip reason. A damaged file raises
    GlueError.
    """
    gguf_paths = [
        path
        for pattern in _GLOB_PATTERNS
        for path in sorted(directory.glob(pattern))
        if path.is_file() and (path.suffix.lower() == ".gguf" or _is_extensionless_gguf(path))
    ]
    base_model_digests, skip_reasons = {}, []
    for path in list_first_shards(gguf_paths):
        try:
            if not is_draft_model(path) and not metadata.is_auxiliary_file(path):
                base_model_digests[path] = metadata.read_base_model_digest(path)
        except UnsupportedError as error:
            skip_reasons.append(str(error))
    return DirectoryScan(base_model_digests, skip_reasons)


def _is_extensionless_gguf(path: Path) -> bool:
    """Return whether `path` is a GGUF file with no extension, such as a complete Ollama blob.

    Partial Ollama downloads and the Hugging Face cache's blobs are excluded, by name.
    """
    return not path.suffix and not _IGNORED_BLOB_NAME.search(path.name) and is_gguf(path)
