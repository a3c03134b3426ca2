"""Parse GGUF file names: the model name, the quantization tag and the shard numbers."""

import re
from pathlib import PurePath
from typing import TypeVar

from gguf_glue.common.paths import decode_file_name

QUANT_TAG = re.compile(r"\b(?:[IT]?Q\d\w*|B?FP?\d\d|MXFP4\w*)\b", re.IGNORECASE)

_GGUF_SUFFIX = re.compile(r"\.gguf$", re.IGNORECASE)
_SHARD_SUFFIX = re.compile(r"-\d{5}-of-(?P<shard_count>\d{5})\.gguf$")
_DRAFT_PREFIX = re.compile(r"(mtp|dflash|eagle3|dspark)-")

AnyPath = TypeVar("AnyPath", bound=PurePath)


def get_model_name(path: PurePath) -> str:
    """Return the file name of `path` without its shard number and its .gguf extension."""
    return decode_file_name(_GGUF_SUFFIX.sub("", _SHARD_SUFFIX.sub("", path.name)))


def list_shard_paths(path: AnyPath) -> list[AnyPath]:
    """Return the paths of all of a model's shards in order, given any one of them.

    The paths are derived from the file name and may not exist. An unsharded model gives `[path]`.
    """
    match = _SHARD_SUFFIX.search(path.name)
    shard_count = int(match["shard_count"]) if match else 0
    if not match or shard_count == 0:
        return [path]
    prefix = path.name[: match.start()]
    return [
        path.with_name(f"{prefix}-{number:05}-of-{match['shard_count']}.gguf")
        for number in range(1, shard_count + 1)
    ]


def list_first_shards(paths: list[AnyPath]) -> list[AnyPath]:
    """Return the first shard of each model that has a file in `paths`, without duplicates."""
    return list(dict.fromkeys(list_shard_paths(path)[0] for path in paths))


def is_draft_model(path: PurePath) -> bool:
    """Return whether `path` is named like a draft head for speculative decoding."""
    return bool(_DRAFT_PREFIX.match(path.name)) or path.parent.name.lower() == "mtp"
