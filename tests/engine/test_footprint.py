"""What a run reports about a model's size and memory."""

import hashlib
from collections import Counter

import gguf
import pytest

import gguf_glue


def test_metadata_comes_from_file_content_and_not_file_name(tiny_model, glue_data, tmp_path):
    gguf_glue.sweep(tiny_model, "Q8_0", tasks="wnli", data=glue_data, limit=30)
    path = (tmp_path / "results/models/tiny-Q8_0.gguf").rename("tiny-Q2_K.gguf")
    (run,) = gguf_glue.run(path, tasks="wnli", data=glue_data).runs
    tensors = gguf.GGUFReader(path).tensors
    assert run.model.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert run.model.bytes == path.stat().st_size
    assert run.model.tensor_types == Counter(tensor.tensor_type.name for tensor in tensors)
    assert 8.5 < run.model.bits_per_weight < 8.6  # 34 bytes per 32 weights, and a few F32 norms


def test_sharded_model_size_includes_all_shards(tiny_model, make_model, glue_data, tmp_path):
    make_model("big.gguf", split_max_tensors=12)
    shards = sorted(tmp_path.glob("big-*.gguf"))
    single_file, sharded = gguf_glue.run(tiny_model, shards[1], tasks="wnli", data=glue_data).runs
    assert sharded.model.name == "big"
    assert sharded.model.parameters == single_file.model.parameters
    assert sharded.model.bytes == sum(shard.stat().st_size for shard in shards)


def test_memory_is_weights_plus_kv_cache(tiny_model, glue_data):
    summary = gguf_glue.run(tiny_model, f"{tiny_model}@kv=q8_0", tasks="wnli", data=glue_data)
    f16_footprint, q8_footprint = (run.footprint for run in summary.runs)
    weight_bytes = sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(tiny_model).tensors)
    cached_values = 4096 * 2 * 2 * 64  # tokens, layers, K and V, width
    assert f16_footprint.context == 4096
    assert f16_footprint.memory_bytes == weight_bytes + 2 * cached_values
    expected_q8_bytes = weight_bytes + cached_values * 34 / 32
    assert q8_footprint.memory_bytes == pytest.approx(expected_q8_bytes, rel=0.01)
