"""The hardware that scores a request: its executor, its GPUs and a model's offload plans."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

import joblib
import psutil

from gguf_glue.common.digests import compute_digest
from gguf_glue.common.formatting import format_bytes
from gguf_glue.common.scoring_version import get_version_id
from gguf_glue.defaults import GPU_HEADROOM_BYTES
from gguf_glue.engine.executors.base import Executor
from gguf_glue.engine.executors.local_executor import LocalExecutor
from gguf_glue.engine.executors.ray_connection import LOCAL_ADDRESS
from gguf_glue.engine.executors.ray_executor import RayExecutor
from gguf_glue.engine.llama.devices import BuildInfo
from gguf_glue.engine.offload import gpu_memory, planner
from gguf_glue.engine.offload.planner import Gpu, OffloadCosts
from gguf_glue.engine.prepare import PreparedModel, prepare_model
from gguf_glue.engine.worker_process import Worker
from gguf_glue.errors import GlueError, ResourceError, UsageError
from gguf_glue.install.instructions import format_install_instructions
from gguf_glue.install.wheels import select_gpu_wheels
from gguf_glue.models.gguf.metadata import read_model_file, read_model_metadata
from gguf_glue.models.source import ModelSource
from gguf_glue.options import MachineOptions
from gguf_glue.records import EvalSet, ModelFile, ModelMetadata, Settings


class InspectedModel(NamedTuple):
    """All that is known about a model before its weights are loaded."""

    file: ModelFile
    prepared: PreparedModel
    metadata: ModelMetadata


class PlannedSettings(NamedTuple):
    settings: Settings
    gpu_bytes: tuple[int, ...]  # the estimated memory use on each device


class Machine:
    """This computer, or under --ray a cluster, as configured by the hardware options."""

    def __init__(self, options: MachineOptions, *, keep_models: bool = True) -> None:
        """Create the executor. With --ray, connect to the cluster, or start a local one."""
        self.worker = Worker()  # for llama.cpp calls that need no device
        self.max_vram = options.get("max_vram")
        self._gpu_layers = options.get("gpu_layers", "auto")
        self._ray_address = options.get("ray")
        use_gpus = self._gpu_layers != 0
        threads = options.get("threads")
        # llama.cpp's threads busy-wait, so more threads than physical cores are slower.
        core_count = int(joblib.cpu_count(only_physical_cores=True))
        self._local_executor = LocalExecutor(self.worker, threads or core_count, use_gpus)
        self.executor: Executor = self._local_executor
        if self._ray_address:
            with ExitStack() as on_error:
                on_error.callback(self.worker.close)
                gpu_count = len(self._local_executor.build_info.gpus)
                self.executor = RayExecutor(
                    self._ray_address, core_count, threads, gpu_count, use_gpus, keep_models
                )
                on_error.pop_all()

    def close(self) -> None:
        """Stop the worker processes and disconnect from any cluster."""
        self.executor.close()
        self.worker.close()

    @property
    def threads(self) -> int:
        """The number of CPU threads for one model."""
        return self.executor.threads

    @property
    def build_info(self) -> BuildInfo:
        """The llama.cpp build that scores."""
        return self.executor.build_info

    @property
    def quantizer_library_digest(self) -> str:
        """A digest of the llama.cpp build that quantizes, which is always the local one."""
        return self._local_executor.build_info.library_digest

    @cached_property
    def engine_digest(self) -> str:
        """A digest of the llama.cpp build, its kernel variables and the scoring version."""
        build = self.build_info
        digest = compute_digest(
            build.library_digest, get_version_id("engine"), build.kernel_variables
        )
        return digest[:16]

    @property
    def uses_gpus(self) -> bool:
        return self._gpu_layers != 0 and bool(self.build_info.gpus)

    def list_gpus(self) -> list[Gpu]:
        """Return the GPUs that may be used, with their current free memory."""
        return self.executor.list_gpus() if self.uses_gpus else []

    def compute_execution_digest(self, kv_type: str) -> str:
        """Return a digest of the engine, `kv_type` and any GPUs in use with their options.

        The GPU options are --gpu-layers and --max-vram. Unlike an offload plan, the digest does not
        change with the free memory.
        """
        gpu_options: list[object] = []
        if self.uses_gpus:
            gpu_options = [sorted(self.build_info.gpus), self._gpu_layers, self.max_vram]
        return compute_digest(self.engine_digest, kv_type, gpu_options)

    def inspect_model(self, source: ModelSource, eval_set: EvalSet) -> InspectedModel:
        """Return the file description, workloads and metadata of the local model `source`.

        Runs in the worker process and loads no weights. Raises if the model cannot be scored on
        `eval_set`, or if the file changes meanwhile.
        """
        call, path = self.worker.call, source.path
        with source.watcher.guard_against_changes():
            file = call(path, read_model_file, path, source.sha256)
            prepared = call(path, prepare_model, file, list(eval_set.blocks.values()))
            metadata = call(
                path,
                read_model_metadata,
                file,
                source.name,
                prepared.layer_count,
                prepared.tokenizer_digest,
            )
        metadata = replace(metadata, file=source.ollama_name or metadata.file)
        return InspectedModel(file, prepared, metadata)

    def check_gpu_support(self) -> str | None:
        """Return install instructions if this machine has a GPU but llama.cpp is a CPU build.

        Otherwise returns None, as it does for --gpu-layers 0 and a remote cluster. Raises if
        --gpu-layers demands a GPU and none is usable.
        """
        if self._gpu_layers == 0 or self.uses_gpus:
            return None
        is_remote = self._ray_address not in (None, LOCAL_ADDRESS)
        backends = self.build_info.gpu_backends
        cpu_only = "llama-cpp-python was built for the CPU alone"
        if self._gpu_layers == "auto":
            wheels = [] if is_remote or backends else select_gpu_wheels()
            if not wheels:
                return None
            return f"This machine has a GPU, but {cpu_only}.\n{format_install_instructions(wheels)}"

        if is_remote:
            cause = f"no node at {self._ray_address} has one. Omit the option."
        elif backends:
            cause = (
                f"llama.cpp's {backends[0]} back end finds none. Check the driver and any "
                "*_VISIBLE_DEVICES variable, or omit the option to use the CPU."
            )
        else:
            cause = f"{cpu_only}.\n{format_install_instructions(select_gpu_wheels())}"
        raise GlueError(f"--gpu-layers {self._gpu_layers} needs a GPU, and {cause}")

    def generate_plans(
        self, source: ModelSource, file: ModelFile, prepared: PreparedModel
    ) -> Iterator[PlannedSettings]:
        """Yield each offload plan that should fit in the free memory, the fastest first.

        A plan is the model's `Settings` with the estimated bytes per GPU, from llama.cpp dry runs.
        Raises ResourceError if no plan fits.
        """
        layer_count, kv_type = prepared.layer_count, source.kv_type

        @cache
        def estimate_costs(batch_tokens: int, is_full_offload: bool) -> OffloadCosts:
            """Return each layer's GPU bytes and the buffers' bytes, from a dry run."""
            params = prepared.get_context_params(batch_tokens)
            arguments = file, layer_count, params, kv_type, is_full_offload
            return self.executor.call(source, 1, gpu_memory.estimate_offload_costs, *arguments)

        plans = planner.generate_plans(
            estimate_costs, layer_count, self.list_gpus(), self._gpu_layers, self.max_vram
        )
        best_plan = next(plans, None)
        if not best_plan:
            problem = f"{file.path} does not fit with --gpu-layers {self._gpu_layers}."
            raise self.build_memory_error(problem)
        for plan in chain([best_plan], plans):
            settings = Settings(
                backend=self.build_info.backend,
                devices=plan.devices,
                gpu_layers=sum(plan.layers_per_device),
                layers_per_device=plan.layers_per_device,
                threads=self.threads,
                batch_tokens=plan.batch_tokens,
                kv_type=kv_type,
                engine=self.engine_digest,
            )
            yield PlannedSettings(settings, plan.gpu_bytes)

    def require_system_memory(self, file: ModelFile) -> None:
        """Raise if the GPU uses unified memory and the weights exceed the free system memory.

        Such a GPU does not report what other programs use, and fewer layers would not help.
        """
        weight_bytes = sum(file.tensor_bytes.values())
        free_bytes = psutil.virtual_memory().available
        if self.uses_gpus and self.build_info.shares_memory and weight_bytes > free_bytes:
            raise ResourceError(
                f"{file.path} has {format_bytes(weight_bytes)} of weights, and this GPU shares the "
                f"system's memory, of which {format_bytes(free_bytes)} is free. Close other "
                "programs, or use a smaller file. With --gpu-layers 0 it runs from the disk, "
                "very slowly."
            )

    def get_usable_gpu_bytes(self) -> int:
        """Return the budget for --fit auto: the sum of each GPU's total memory less headroom.

        Memory that other programs use is not subtracted. Raises UsageError if no GPU is in use.
        """
        gpus = self.list_gpus()
        if not gpus:
            raise UsageError("--fit auto finds no GPU in use. Pass its memory, as in --fit 12G.")
        return sum(gpu.total - GPU_HEADROOM_BYTES for gpu in gpus)

    def format_cpu_fallback_warning(self, model_name: str) -> str:
        """Return the warning for a model that runs on the CPU because the GPU is full."""
        cap = f", and --max-vram is {format_bytes(self.max_vram)}" if self.max_vram else ""
        return (
            f"{model_name} runs on the CPU: the GPU had no room for one layer beside the "
            f"{format_bytes(GPU_HEADROOM_BYTES)} kept spare. "
            f"{format_bytes(self.list_gpus()[0].free)} is free now{cap}. "
            "Another program, such as Ollama or LM Studio, may be holding the rest."
        )

    def build_memory_error(self, problem: str) -> ResourceError:
        """Return an error that states `problem` and how to free or need less memory."""
        if self._gpu_layers != "auto" and self.uses_gpus:
            return ResourceError(f"{problem} Omit --gpu-layers to offload as many layers as fit.")
        return ResourceError(f"{problem} Close other programs, or use a smaller file.")
