"""The SHA-256 of a file, cached for as long as the file is unchanged."""

import hashlib
import re
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from gguf_glue.common.digests import compute_digest

# A second write within this time may not change a timestamp. FAT has the coarsest resolution.
_TIMESTAMP_RESOLUTION_SECONDS = 2


def get_stat_fingerprint(path: Path) -> str:
    """Return a digest of the resolved path, inode, size, mtime and ctime of `path`.

    The content is not read. On Unix, a write changes the digest even if the mtime is set back.
    """
    stat = path.stat()
    return compute_digest(
        str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    )


def hash_file(path: Path) -> str:
    """Return the file's hex SHA-256, from the user's cache directory if it is unchanged.

    A computed hash is written to that cache, unless the file changed during the read or within the
    last `_TIMESTAMP_RESOLUTION_SECONDS`. Cache I/O errors are ignored.
    """
    fingerprint = get_stat_fingerprint(path)
    cache_path = user_cache_path("gguf-glue") / "hashes" / fingerprint
    with suppress(OSError):
        cached_hash = cache_path.read_bytes()
        if re.fullmatch(rb"[0-9a-f]{64}", cached_hash):
            return cached_hash.decode()

    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    stat = path.stat()
    age_seconds = time.time() - max(stat.st_ctime, stat.st_mtime)  # Windows' ctime is the creation
    if get_stat_fingerprint(path) == fingerprint and age_seconds > _TIMESTAMP_RESOLUTION_SECONDS:
        with suppress(OSError):  # a failed write only makes the next run slower
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            cache_path.write_text(sha256)
    return sha256
