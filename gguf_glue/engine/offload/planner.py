"""Choose the batch size and the number of layers on each GPU. Nothing here calls llama.cpp."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gguf_glue.defaults import GPU_HEADROOM_BYTES

GpuLayersOption = int | Literal["all", "auto"]  # the value of --gpu-layers

# Attention over other examples' KV cells is wasted work, so a batch is only as large as the back
# end needs. Each tuple is in order of preference.
CPU_BATCH_TOKENS = 512
RESIDENT_BATCH_TOKENS = (2048, 1024, 512)  # with every layer on a GPU
# Layers that stay in host memory are uploaded again for each ubatch, which favours a large one.
_PARTIAL_OFFLOAD_BATCH_TOKENS = (4096, *RESIDENT_BATCH_TOKENS)

_FALLBACK_MEMORY_RATIO = 0.8  # a fallback plan's budget, relative to the memory of the failed plan


@dataclass(frozen=True)
class Gpu:
    """One entry of `gpus` in `info --json`."""

    name: str  # llama.cpp's device name, such as CUDA0
    description: str
    free: int  # in bytes, when the device was listed
    total: int  # in bytes


@dataclass(frozen=True)
class OffloadCosts:
    """The GPU memory that a model needs at one batch size."""

    layer_bytes: tuple[int, ...]  # the weights and KV cache of each block, then the output layer
    compute_bytes: int  # the compute buffer, on every GPU that holds a layer


# Takes the batch size in tokens, and whether all layers are offloaded.
CostEstimator = Callable[[int, bool], OffloadCosts]


@dataclass(frozen=True)
class OffloadPlan:
    """A batch size and a split of the model's last layers over GPUs. The default uses no GPU."""

    batch_tokens: int = CPU_BATCH_TOKENS
    devices: tuple[str, ...] = ()  # the descriptions of the GPUs that hold a layer
    layers_per_device: tuple[int, ...] = ()
    gpu_bytes: tuple[int, ...] = ()  # the estimated memory use on each device


class _Allocation(NamedTuple):
    """What one GPU holds."""

    layer_count: int
    memory_bytes: int


class _LayerSplit(NamedTuple):
    batch_tokens: int
    allocations: list[_Allocation]  # for every GPU, also those that hold no layer


def generate_plans(
    estimate_costs: CostEstimator,
    layer_count: int,
    gpus: Sequence[Gpu],
    gpu_layers: GpuLayersOption,
    max_vram: int | None,
) -> Iterator[OffloadPlan]:
    """Yield the fastest plan that fits in `gpus`, then successively smaller fallback plans.

    `layer_count` is the model's, and `max_vram` limits the bytes on all GPUs together. The last
    plan is for the CPU if `gpu_layers` is 0 or "auto". Otherwise there may be no plan at all.
    """
    if gpu_layers != 0 and gpus:
        if gpu_layers == "auto":
            required_layers = None
        elif gpu_layers == "all":
            required_layers = layer_count
        else:
            required_layers = min(gpu_layers, layer_count)
        yield from _generate_gpu_plans(estimate_costs, layer_count, gpus, required_layers, max_vram)
    if gpu_layers in (0, "auto"):
        yield OffloadPlan()


def _generate_gpu_plans(
    estimate_costs: CostEstimator,
    layer_count: int,
    gpus: Sequence[Gpu],
    required_layers: int | None,
    max_vram: int | None,
) -> Iterator[OffloadPlan]:
    """Yield successively smaller plans that offload `required_layers`, or if None, any number.

    Plans leave `GPU_HEADROOM_BYTES` free on each GPU. If `required_layers` do not fit that way, the
    headroom is used too. Yields nothing if no plan fits.
    """
    budgets = _compute_budgets(gpus, max_vram, headroom_bytes=GPU_HEADROOM_BYTES)
    split = _find_fastest_split(estimate_costs, layer_count, required_layers, budgets)
    if required_layers and not split:  # an explicit layer count is tried even without headroom
        budgets = _compute_budgets(gpus, max_vram, headroom_bytes=0)
        split = _find_fastest_split(estimate_costs, layer_count, required_layers, budgets)
    while split:
        yield _build_plan(split, gpus)
        for index, allocation in enumerate(split.allocations):
            if not allocation.layer_count:
                continue
            if required_layers:  # only the batch can shrink, so no batch size is skipped
                budgets[index] = allocation.memory_bytes - 1
            else:
                budgets[index] = int(_FALLBACK_MEMORY_RATIO * allocation.memory_bytes)
        split = _find_fastest_split(estimate_costs, layer_count, required_layers, budgets)


def _compute_budgets(gpus: Sequence[Gpu], max_vram: int | None, headroom_bytes: int) -> list[int]:
    """Return the bytes that a plan may use on each GPU: its free memory less `headroom_bytes`.

    `max_vram`, if set, caps the total. It is divided among the GPUs in order, and each GPU's share
    is reduced by `GPU_HEADROOM_BYTES`, whatever `headroom_bytes` is. A budget can be negative.
    """
    budgets = []
    remaining_vram = max_vram
    for gpu in gpus:
        budget = gpu.free - headroom_bytes
        if remaining_vram is not None:
            budget = min(budget, remaining_vram - GPU_HEADROOM_BYTES)
            if budget > 0:
                remaining_vram -= budget + GPU_HEADROOM_BYTES
        budgets.append(budget)
    return budgets


def _find_fastest_split(
    estimate_costs: CostEstimator, layer_count: int, required_layers: int | None, budgets: list[int]
) -> _LayerSplit | None:
    """Return the most preferred split that fits in `budgets`, or None if none fits.

    Full offload is preferred at any batch size, then the largest batch, then the most layers.
    Unless `required_layers` is None, only splits that offload exactly that many are considered.
    """
    candidates = [(batch_tokens, layer_count) for batch_tokens in RESIDENT_BATCH_TOKENS]
    candidates += [
        (batch_tokens, offloaded_layers)
        for batch_tokens in _PARTIAL_OFFLOAD_BATCH_TOKENS
        for offloaded_layers in range(layer_count - 1, 0, -1)
    ]
    for batch_tokens, offloaded_layers in candidates:
        if required_layers not in (None, offloaded_layers):
            continue
        costs = estimate_costs(batch_tokens, offloaded_layers == layer_count)
        if allocations := _allocate_layers(costs, offloaded_layers, budgets):
            return _LayerSplit(batch_tokens, allocations)
    return None


def _allocate_layers(
    costs: OffloadCosts, offloaded_layers: int, budgets: list[int]
) -> list[_Allocation] | None:
    """Return each GPU's part of the last `offloaded_layers` layers, or None if they do not fit.

    The GPUs are filled in order with consecutive layers, which is how llama.cpp assigns them.
    """
    remaining_sizes = deque(costs.layer_bytes[-offloaded_layers:])
    allocations = []
    for budget in budgets:
        layer_count = 0
        memory_bytes = costs.compute_bytes
        while remaining_sizes and memory_bytes + remaining_sizes[0] <= budget:
            layer_count += 1
            memory_bytes += remaining_sizes.popleft()
        allocations.append(_Allocation(layer_count, memory_bytes))
    return None if remaining_sizes else allocations


def _build_plan(split: _LayerSplit, gpus: Sequence[Gpu]) -> OffloadPlan:
    """Return `split` as a plan, omitting the GPUs that hold no layer."""
    used_gpus = [
        (gpu, allocation)
        for gpu, allocation in zip(gpus, split.allocations, strict=True)
        if allocation.layer_count
    ]
    return OffloadPlan(
        batch_tokens=split.batch_tokens,
        devices=tuple(gpu.description for gpu, _ in used_gpus),
        layers_per_device=tuple(allocation.layer_count for _, allocation in used_gpus),
        gpu_bytes=tuple(allocation.memory_bytes for _, allocation in used_gpus),
    )
