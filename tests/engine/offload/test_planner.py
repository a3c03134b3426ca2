"""The offload planner, with synthetic GPUs and the costs of an 8B Llama."""

from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gguf_glue.defaults import GPU_HEADROOM_BYTES
from gguf_glue.engine.offload.planner import Gpu, OffloadCosts, OffloadPlan, generate_plans

MIB = 2**20
GIB = 2**30
BLOCK_COUNT = 32
LAYER_COUNT = BLOCK_COUNT + 1
WEIGHTS_PER_BLOCK = 218e6
OUTPUT_WEIGHTS = 525e6
KV_CELL_BYTES_PER_BLOCK = 4096


def estimate_llama_8b_costs(bits_per_weight, batch_tokens, _is_full_offload):
    kv_cache_bytes = KV_CELL_BYTES_PER_BLOCK * (1024 + batch_tokens)
    block_bytes = int(WEIGHTS_PER_BLOCK * bits_per_weight / 8) + kv_cache_bytes
    output_bytes = int(OUTPUT_WEIGHTS * bits_per_weight / 8)
    return OffloadCosts(
        layer_bytes=(block_bytes,) * BLOCK_COUNT + (output_bytes,),
        compute_bytes=batch_tokens * MIB // 4,
    )


def build_gpus(*free_gibibytes):
    return [
        Gpu(name=f"GPU{index}", description=f"card {index}", free=int(free * GIB), total=24 * GIB)
        for index, free in enumerate(free_gibibytes)
    ]


def list_plans(gpus, gpu_layers="auto", max_vram=None, bits_per_weight=16):
    estimate_costs = partial(estimate_llama_8b_costs, bits_per_weight)
    return list(generate_plans(estimate_costs, LAYER_COUNT, gpus, gpu_layers, max_vram))


@pytest.mark.parametrize(
    ("bits_per_weight", "gpus", "batch_tokens", "layers_per_device"),
    [
        (4.9, build_gpus(11.5), 2048, (33,)),
        (16, build_gpus(23), 2048, (33,)),
        # 10.5 GiB, less 1 for the compute buffer and 0.98 for the output, is 20 blocks of 436 MiB.
        (16, build_gpus(11.5), 4096, (21,)),
        (16, build_gpus(15.4), 512, (33,)),  # a smaller batch is faster than partial offload
        (16, build_gpus(11.5, 7.5), 2048, (23, 10)),
        (4.9, build_gpus(11.5, 7.5), 2048, (33,)),  # a second GPU is used only if it is needed
        (16, build_gpus(2.2), 512, (1,)),
        (16, build_gpus(1.5), 512, ()),
        (16, [], 512, ()),
    ],
)
def test_auto_selects_the_fastest_plan_that_fits(
    bits_per_weight, gpus, batch_tokens, layers_per_device
):
    best_plan = list_plans(gpus, bits_per_weight=bits_per_weight)[0]
    assert best_plan.batch_tokens == batch_tokens
    assert best_plan.layers_per_device == layers_per_device


def test_max_vram_limits_all_gpus_together_like_one_gpu_of_that_size():
    assert list_plans(build_gpus(80, 80), max_vram=12 * GIB)[0] == list_plans(build_gpus(12))[0]


def test_zero_gpu_layers_yields_only_the_cpu_plan():
    assert list_plans(build_gpus(80), gpu_layers=0) == [OffloadPlan()]


def test_explicit_layer_count_is_kept_while_the_batch_shrinks():
    plans = list_plans(build_gpus(80), gpu_layers=7)
    assert [plan.batch_tokens for plan in plans] == [4096, 2048, 1024, 512]
    assert {plan.layers_per_device for plan in plans} == {(7,)}


def test_layer_count_above_the_models_means_all():
    assert list_plans(build_gpus(80), gpu_layers=99) == list_plans(build_gpus(80), gpu_layers="all")


def test_all_is_planned_even_without_headroom():
    assert list_plans(build_gpus(14.5), gpu_layers="all")[0].layers_per_device == (LAYER_COUNT,)


def test_all_yields_no_plan_if_it_exceeds_free_memory_or_max_vram():
    assert list_plans(build_gpus(12), gpu_layers="all") == []
    assert list_plans(build_gpus(80), gpu_layers="all", max_vram=12 * GIB) == []


@settings(max_examples=200)
@given(
    free_mebibytes=st.lists(st.integers(0, 16 * 1024), min_size=1, max_size=3),
    bits_per_weight=st.floats(2, 16),
    max_vram=st.none() | st.integers(0, 20 * 1024).map(lambda mebibytes: mebibytes * MIB),
)
def test_every_plan_fits_and_the_fallbacks_end_on_the_cpu(
    free_mebibytes, bits_per_weight, max_vram
):
    gpus = build_gpus(*(free / 1024 for free in sorted(free_mebibytes, reverse=True)))
    *gpu_plans, last_plan = list_plans(gpus, max_vram=max_vram, bits_per_weight=bits_per_weight)
    assert last_plan == OffloadPlan()
    assert len(set(gpu_plans)) == len(gpu_plans) < 40
    free_bytes = {gpu.description: gpu.free for gpu in gpus}
    for plan in gpu_plans:
        costs = estimate_llama_8b_costs(bits_per_weight, plan.batch_tokens, _is_full_offload=False)
        remaining_sizes = costs.layer_bytes[-sum(plan.layers_per_device) :]
        total_bytes = 0
        for device, layer_count in zip(plan.devices, plan.layers_per_device, strict=True):
            layer_bytes = sum(remaining_sizes[:layer_count])
            remaining_sizes = remaining_sizes[layer_count:]
            required_bytes = layer_bytes + costs.compute_bytes + GPU_HEADROOM_BYTES
            assert required_bytes <= free_bytes[device]
            total_bytes += required_bytes
        if max_vram is not None:
            assert total_bytes <= max_vram
