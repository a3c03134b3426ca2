"""Run scoring jobs. The model stays loaded between them, until `unload_model` or an error."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.engine.batching.sizing import ContextParams, Workload, merge_context_params
from gguf_glue.engine.llama.context import Context
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.methods import Method, create_method
from gguf_glue.engine.offload import gpu_memory
from gguf_glue.errors import ModelError, NonFiniteError
from gguf_glue.records import (
    Block,
    BlockResult,
    Footprint,
    ModelFile,
    Settings,
    TaskSplit,
    TextCorpus,
)

# Either progress, in the unit of `Block.estimated_work`, or a finished block's key and result.
JobEvent = float | tuple[str, BlockResult]


@dataclass(frozen=True)
class Job:
    """Blocks to score with one model. It can be pickled, and run wherever the model file is."""

    model: ModelFile
    blocks: dict[str, Block]  # by cache key
    settings: Settings
    context_params: ContextParams  # the size that the offload plan reserved memory for
    max_vram: int | None = None


def evaluate_model(job: Job) -> Iterator[JobEvent]:
    """Score `job.blocks` in order, yielding progress floats and a (key, BlockResult) per block.

    Progress is incremental, in the unit of `Block.estimated_work`. The model is loaded if
    necessary, and stays loaded for the next job unless this one fails.
    """
    with _acquire_model(job) as loaded_model:
        yield from loaded_model.score_blocks(job)


def measure_footprint(job: Job, block: Block) -> Footprint:
    """Return the memory and time that `job.model` needs for `block`'s example of median length.

    The model is loaded if necessary, and stays loaded for the next job unless this one fails.
    """
    with _acquire_model(job) as loaded_model:
        return loaded_model.measure_footprint(job, block)


def unload_model() -> None:
    """Free the model that the previous job left loaded, if there is one."""
    while _loaded_models:
        _loaded_models.pop().close()


class _LoadedModel:
    """A model in memory, with the context and the scoring methods that its jobs reuse."""

    def __init__(self, job: Job) -> None:
        """Load the weights of `job.model` onto the GPUs in `job.settings`, and its vocabulary.

        No context is created until a job needs one.
        """
        self._file = job.model
        self._settings = job.settings
        self._max_vram = job.max_vram
        placement = gpu_memory.resolve_placement(job.settings)
        self._model = Model(job.model.path, placement)
        self._vocabulary = Vocabulary(self._model)
        self._methods: dict[TaskSplit | TextCorpus, Method[Any]] = {}
        self._context: Context | None = None
        self._memory_monitor = gpu_memory.GpuMemoryMonitor(self._model, placement, job.max_vram)

    def close(self) -> None:
        """Free the context and the weights."""
        self._close_context()
        self._model.close()

    def can_run(self, job: Job) -> bool:
        """Return whether `job` has the model file, settings and VRAM limit that are loaded."""
        loaded_configuration = (self._file, self._settings, self._max_vram)
        return loaded_configuration == (job.model, job.settings, job.max_vram)

    def score_blocks(self, job: Job) -> Iterator[JobEvent]:
        """Score `job.blocks`, yielding progress floats and a (key, BlockResult) per block.

        All blocks are tokenized first, and the context is created or enlarged to fit them. Raises
        ModelError, naming the example, on NaN or infinite logits. Raises OutOfMemoryError if a GPU
        is full or --max-vram is exceeded before the model's first block is finished.
        """
        blocks = list(job.blocks.values())
        batch_tokens = job.settings.batch_tokens
        methods = [self._get_method(block.dataset) for block in blocks]
        with ThreadPoolExecutor(job.settings.threads) as pool:  # the tokenizer releases the GIL
            token_blocks = list(
                pool.map(lambda method, block: method.tokenize_block(block), methods, blocks)
            )
        context = self._ensure_context(job, methods, token_blocks)
        for key, block, method, tokens in zip(
            job.blocks, blocks, methods, token_blocks, strict=True
        ):
            start_time = perf_counter()
            initial_token_count = context.decoded_token_count
            work_per_example = block.estimated_work / len(block)
            steps = method.run(context, tokens, batch_tokens)
            try:
                while True:
                    example_count = next(steps)
                    self._memory_monitor.check_limits()
                    yield example_count * work_per_example
            except StopIteration as stop:
                result = BlockResult(
                    outputs=stop.value,
                    token_count=context.decoded_token_count - initial_token_count,
                    seconds=perf_counter() - start_time,
                )
            except NonFiniteError:
                location = _locate_non_finite_logits(context, method, block, batch_tokens)
                raise ModelError(
                    f"{self._file.path} gives NaN or infinite logits on {location}, so it has no "
                    f"score. {_format_non_finite_remedy(job.settings)}"
                ) from None
            self._memory_monitor.finish_block()
            yield key, result

    def measure_footprint(self, job: Job, block: Block) -> Footprint:
        """Return the footprint on `block`'s example of median length, with peak GPU memory.

        This closes the open context. The result's `needs` estimates memory by context length.
        """
        self._close_context()  # the offload plan reserves memory for only one context
        method = self._get_method(block.dataset)
        tokens = method.tokenize_block(block)
        prompt_lengths = [len(prompt) for prompt in tokens.prompts]
        indices_by_length = sorted(range(len(prompt_lengths)), key=prompt_lengths.__getitem__)
        median_example = tokens.select_examples([indices_by_length[len(indices_by_length) // 2]])
        footprint = method.measure_footprint(self._model, median_example, job.settings)
        needs = gpu_memory.estimate_inference_memory(self._file, job.settings.kv_type)
        return replace(footprint, gpu_bytes=self._memory_monitor.peak_bytes, needs=needs)

    def _get_method(self, dataset: TaskSplit | TextCorpus) -> Method[Any]:
        """Return the scoring method for `dataset`, creating it on first use."""
        if dataset not in self._methods:
            self._methods[dataset] = create_method(self._file, self._vocabulary, dataset)
        return self._methods[dataset]

    def _ensure_context(
        self, job: Job, methods: list[Method[Any]], blocks: list[TokenBlock]
    ) -> Context:
        """Return the open context if it is large enough for `blocks`, or else a new, larger one.

        `methods` has the scoring method of each block. A new context replaces the open one, and
        raises OutOfMemoryError if it exceeds the GPU memory limits. With no open context, the new
        one is at least as large as `job.context_params`.
        """
        settings = job.settings
        required_params = [self._context.params if self._context else job.context_params]
        for method, block in zip(methods, blocks, strict=True):
            workload = Workload.from_block(block, self._model.supports_trees)
            required_params.append(method.get_context_params(workload, settings.batch_tokens))
        params = merge_context_params(required_params)
        if not self._context or self._context.params != params:
            self._close_context()
            self._context = Context(self._model, params, settings.kv_type, settings.threads)
            self._memory_monitor.add_context(self._context)
        return self._context

    def _close_context(self) -> None:
        """Free the open context, if there is one."""
        if self._context:
            self._context.close()
            self._context = None


_loaded_models: list[_LoadedModel] = []  # at most one per process


@contextmanager
def _acquire_model(job: Job) -> Iterator[_LoadedModel]:
    """Yield the model for `job`, loading it if necessary. Unload it if the caller raises.

    A model that was loaded with another file, settings or VRAM limit is unloaded first.
    """
    if not _loaded_models or not _loaded_models[0].can_run(job):
        unload_model()
        _loaded_models.append(_LoadedModel(job))
    with ExitStack() as on_error:
        on_error.callback(unload_model)  # the KV cache may hold a partial batch
        yield _loaded_models[0]
        on_error.pop_all()


def _locate_non_finite_logits(
    context: Context, method: Method[Any], block: Block, batch_tokens: int
) -> str:
    """Return a description of the first row of `block` that gives NaN or infinite logits.

    Each example is scored alone, because NaN spreads to the other sequences of a batch. If none
    fails alone, the description refers to the batches around the block's first example.
    """
    for index in sorted(range(len(block)), key=block.row_indices.__getitem__):
        context.clear()
        try:
            tokens = method.tokenize_block(block.slice(index, index + 1))
            list(method.run(context, tokens, batch_tokens))
        except NonFiniteError:
            return method.describe_example(block, index)
    return f"the batches around {method.describe_example(block, 0)}"


def _format_non_finite_remedy(settings: Settings) -> str:
    """Return the likely cause of non-finite logits on `settings.devices`, and the next step."""
    if any(re.search("CUDA|ROCm", device) for device in settings.devices):
        return (
            "This GPU accumulates products of F16 weights in 16 bits, which overflows in some "
            "models. Use a BF16 file, or set GGML_CUDA_CUBLAS_COMPUTE_TYPE=f32. If that does not "
            "help, download it again."
        )
    return "The file is damaged, or overflows in this precision: download or quantize it again."
