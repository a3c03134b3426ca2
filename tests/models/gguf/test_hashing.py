"""The hash that identifies a model."""

import pytest

from gguf_glue.models.gguf.hashing import combine_shard_hashes


@pytest.mark.parametrize("shard_hashes", [[""], ["", ""], ["ab", ""]])
def test_model_hash_is_unknown_if_any_shard_hash_is_unknown(shard_hashes):
    assert combine_shard_hashes(shard_hashes) == ""
