"""Estimate a model's GPU memory before it is loaded, and monitor its actual use afterwards."""

import re
from collections import Counter

from gguf_glue.common.formatting import format_bytes
from gguf_glue.engine.batching.sizing import ContextParams
from gguf_glue.engine.llama import devices
from gguf_glue.engine.llama.context import Context
from gguf_glue.engine.llama.log import Log
from gguf_glue.engine.llama.model import GpuLayers, Model, Placement
from gguf_glue.engine.offload.planner import Gpu, OffloadCosts
from gguf_glue.errors import OutOfMemoryError
from gguf_glue.records import MemoryNeeds, ModelFile, Settings

_SAMPLED_CONTEXT_LENGTHS = tuple(2**exponent for exponent in range(8, 18))
_DEFAULT_BATCH_TOKENS = 2048  # llama.cpp's default n_batch
_DEFAULT_UBATCH_TOKENS = 512  # llama.cpp's default n_ubatch
_BLOCK_INDEX_PATTERN = re.compile(r"blk\.(\d+)\.")
# Windows lets an allocation spill into system memory. The only symptom is a GPU that is full.
_MIN_FREE_BYTES = 64 << 20
# The driver allocates this per GPU before free memory can first be read. --max-vram includes it.
_DRIVER_CONTEXT_BYTES = 512 << 20


def estimate_offload_costs(
    file: ModelFile, layer_count: int, params: ContextParams, kv_type: str, is_full_offload: bool
) -> OffloadCosts:
    """Return the GPU bytes of each layer and of the compute buffer, for a context with `params`.

    The sizes come from llama.cpp's dry run, which allocates nothing. It offloads all layers if
    `is_full_offload`, and otherwise half of them.
    """
    gpu = devices.list_gpus()[0]
    offloaded_layers = layer_count if is_full_offload else layer_count // 2
    with (
        Model(file.path, [GpuLayers(gpu, offloaded_layers)], load="shapes") as model,
        Context(model, params, kv_type) as context,
    ):
        *block_sizes, output_size = _compute_layer_weight_bytes(file.tensor_bytes, layer_count)
        cache_bytes_per_block = context.cache_bytes // len(block_sizes)
        return OffloadCosts(
            layer_bytes=(*(size + cache_bytes_per_block for size in block_sizes), output_size),
            compute_bytes=_sum_buffer_bytes(gpu, context.log),
        )


def estimate_inference_memory(file: ModelFile, kv_type: str) -> MemoryNeeds:
    """Return the GPU memory that serving one sequence needs, at a range of context lengths.

    Assumes llama.cpp's default batch sizes, and only as many KV cells as a sliding window needs.
    The dry run targets the CPU, so that every machine computes the same sizes. For a model that is
    not a decoder, only the weights' size is returned.
    """
    weight_bytes = compute_gpu_weight_bytes(file.tensor_bytes)
    if file.kind != "decoder":
        return MemoryNeeds(weight_bytes)
    kv_cache_sizes = []
    other_sizes = []
    with Model(file.path, load="shapes") as model:
        for context_length in _SAMPLED_CONTEXT_LENGTHS:
            params = ContextParams(
                kv_cells=context_length,
                max_batch_tokens=_DEFAULT_BATCH_TOKENS,
                ubatch_tokens=_DEFAULT_UBATCH_TOKENS,
                max_outputs=_DEFAULT_UBATCH_TOKENS,
            )
            with Context(model, params, kv_type) as context:
                kv_cache_bytes = context.log.sum_logged_bytes("llama_kv_cache: size")
                compute_bytes = context.log.sum_logged_bytes("compute buffer size")
                recurrent_state_bytes = context.cache_bytes - kv_cache_bytes
            kv_cache_sizes.append(kv_cache_bytes)
            other_sizes.append(compute_bytes + recurrent_state_bytes)
    return MemoryNeeds(
        weights=weight_bytes,
        contexts=_SAMPLED_CONTEXT_LENGTHS,
        kv_cache=tuple(kv_cache_sizes),
        others=tuple(other_sizes),
        kv_type=kv_type,
    )


def compute_gpu_weight_bytes(tensor_bytes: dict[str, int]) -> int:
    """Return the total size of the weights that are on the GPU when all layers are offloaded."""
    return sum(_select_gpu_tensors(tensor_bytes).values())


def _select_gpu_tensors(tensor_bytes: dict[str, int]) -> dict[str, int]:
    """Return the sizes, by name, of the tensors that llama.cpp can offload.

    Input embeddings stay on the CPU, but a tied output matrix is an offloaded copy of them.
    """
    sizes = {"output.weight": tensor_bytes.get("token_embd.weight", 0), **tensor_bytes}
    return {name: size for name, size in sizes.items() if "token_embd" not in name}


def _compute_layer_weight_bytes(tensor_bytes: dict[str, int], layer_count: int) -> list[int]:
    """Return the offloaded bytes of each layer. Tensors outside all blocks count as the last."""
    sizes: Counter[int] = Counter()
    for name, size in _select_gpu_tensors(tensor_bytes).items():
        match = _BLOCK_INDEX_PATTERN.search(name)
        layer_index = int(match[1]) if match else layer_count - 1
        sizes[layer_index] += size
    return [sizes[layer_index] for layer_index in range(layer_count)]


def _sum_buffer_bytes(gpu: Gpu, *logs: Log) -> int:
    """Return the total size of the buffers on `gpu` that `logs` report.

    Only the "buffer size" lines are reliable: "offloaded N layers" merely echoes the request.
    """
    label_pattern = rf" {re.escape(gpu.name)}(?:_\w+)? +\w+ buffer size"
    return sum(log.sum_logged_bytes(label_pattern) for log in logs)


def resolve_placement(settings: Settings) -> Placement:
    """Return the current GPU for each device description in `settings`, with its layer count.

    Among GPUs with the same description, the one with the most free memory is assigned first.
    """
    unassigned_gpus = devices.list_gpus() if settings.devices else []
    placement = []
    for description, layer_count in zip(settings.devices, settings.layers_per_device, strict=True):
        gpu = next(gpu for gpu in unassigned_gpus if gpu.description == description)
        unassigned_gpus.remove(gpu)
        placement.append(GpuLayers(gpu, layer_count))
    return placement


class GpuMemoryMonitor:
    """Tracks a loaded model's peak memory on each GPU, and rejects a plan that does not fit."""

    def __init__(self, model: Model, placement: Placement, max_vram: int | None) -> None:
        self._model = model
        self._max_vram = max_vram
        self._gpus = [gpu for gpu, _ in placement]
        self._has_finished_block = False
        self.peak_bytes = (0,) * len(self._gpus)

    def add_context(self, context: Context) -> None:
        """Reset the peaks to the logged buffer sizes of the model and `context`.

        Then calls `check_limits`, which may raise OutOfMemoryError. The log omits scratch pools,
        but it is needed because some drivers report constant free memory.
        """
        self.peak_bytes = tuple(
            _sum_buffer_bytes(gpu, self._model.log, context.log) for gpu in self._gpus
        )
        self.check_limits()

    def finish_block(self) -> None:
        """Update the peaks and disable `check_limits`: after a block, the plan is final."""
        self._has_finished_block = True
        self._poll_free_bytes()

    def check_limits(self) -> None:
        """Update the peaks, and raise OutOfMemoryError if a GPU is full or they exceed --max-vram.

        The total that is compared with --max-vram includes _DRIVER_CONTEXT_BYTES per GPU. Does
        nothing after `finish_block`, when the offload plan can no longer be replaced by a smaller
        one.
        """
        if self._has_finished_block:
            return
        path = self._model.path
        for gpu, free_bytes in zip(self._gpus, self._poll_free_bytes(), strict=True):
            if free_bytes < _MIN_FREE_BYTES:
                raise OutOfMemoryError(
                    f"{path} fills {gpu.description}, and may be spilling into system memory."
                )
        total_bytes = sum(self.peak_bytes) + _DRIVER_CONTEXT_BYTES * len(self._gpus)
        if self._max_vram and total_bytes > self._max_vram:
            raise OutOfMemoryError(
                f"{format_bytes(total_bytes)} of GPU memory was allocated while {path} started, "
                f"which exceeds --max-vram ({format_bytes(self._max_vram)}). Another program may "
                "have allocated part of it."
            )

    def _poll_free_bytes(self) -> list[int]:
        """Return the current free memory of each GPU, and update `peak_bytes` from it."""
        free_sizes = [devices.read_free_bytes(gpu) for gpu in self._gpus]
        self.peak_bytes = tuple(
            max(peak, gpu.free - free_bytes)
            for peak, gpu, free_bytes in zip(self.peak_bytes, self._gpus, free_sizes, strict=True)
        )
        return free_sizes
