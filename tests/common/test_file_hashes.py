"""A file's hash is cached until its content can have changed."""

import hashlib
import os
from pathlib import Path
from unittest.mock import Mock

from gguf_glue.common import file_hashes


def test_unchanged_file_is_hashed_once_and_a_replaced_one_again(monkeypatch):
    file_digest = Mock(wraps=hashlib.file_digest)
    monkeypatch.setattr(hashlib, "file_digest", file_digest)
    monkeypatch.setattr(file_hashes, "_TIMESTAMP_RESOLUTION_SECONDS", -1)
    path = Path("model.gguf")
    path.write_bytes(b"old weights")
    for _ in range(2):
        assert file_hashes.hash_file(path) == hashlib.sha256(b"old weights").hexdigest()
    assert file_digest.call_count == 1

    # Keep the inode, the size and the modification time, as `cp -p` does.
    stat = path.stat()
    while path.stat().st_ctime_ns == stat.st_ctime_ns:  # until the file system's clock ticks
        path.write_bytes(b"new weights")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert file_hashes.hash_file(path) == hashlib.sha256(b"new weights").hexdigest()


def test_hash_of_a_file_that_was_just_written_is_not_cached(monkeypatch):
    file_digest = Mock(wraps=hashlib.file_digest)
    monkeypatch.setattr(hashlib, "file_digest", file_digest)
    monkeypatch.setattr(file_hashes, "_TIMESTAMP_RESOLUTION_SECONDS", 3600)
    path = Path("model.gguf")
    path.write_bytes(b"weights")
    assert file_hashes.hash_file(path) == file_hashes.hash_file(path)
    assert file_digest.call_count == 2
