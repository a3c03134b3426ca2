"""The `info` command: the hardware, and how each model would be offloaded, without scoring."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from gguf_glue import defaults
from gguf_glue.common.progress import Progress
from gguf_glue.engine.batching.sizing import Workload
from gguf_glue.engine.methods import get_method
from gguf_glue.engine.offload.planner import Gpu
from gguf_glue.models.resolve import resolve_models
from gguf_glue.models.source import ModelSource
from gguf_glue.options import Options
from gguf_glue.pipeline.machine import Machine
from gguf_glue.records import EvalSet, ModelMetadata, Settings

_TYPICAL_PREFIX_TOKENS = 768  # a GLUE prompt with its few-shot examples


@dataclass(frozen=True)
class ModelInfo:
    """One entry of `models` in `info --json`."""

    model: ModelMetadata
    settings: Settings  # for GLUE's prompts, with the memory that is free now
    gpu_bytes: tuple[int, ...]  # the estimated memory use on each device


@dataclass(frozen=True)
class MachineInfo:
    """The result of `gguf_glue.info`. Its attributes have the names of `info --json`."""

    backend: str
    threads: int
    gpus: list[Gpu]
    advice: str | None  # install instructions, if this build cannot use the machine's GPU
    models: list[ModelInfo]
    downloads: dict[str, int]  # the size in bytes of each model that is not yet downloaded


def inspect_machine(arguments: Sequence[str | Path], options: Options) -> MachineInfo:
    """Return the hardware, and an offload plan for each local model that `arguments` name.

    Other models are listed with their download size, and are not downloaded.
    """
    with closing(Machine(options)) as machine:
        install_instructions = machine.check_gpu_support()
        sources = [
            source
            for argument in arguments
            for source in resolve_models(argument, machine.worker, Progress(), one_base_model=False)
        ]
        return MachineInfo(
            backend=machine.build_info.backend,
            threads=machine.threads,
            gpus=machine.list_gpus(),
            advice=install_instructions,
            models=[_plan_model(source, machine, options) for source in sources if source.is_local],
            downloads={source.name: source.bytes for source in sources if not source.is_local},
        )


def _plan_model(source: ModelSource, machine: Machine, options: Options) -> ModelInfo:
    """Return a model's metadata and its best offload plan for a typical prompt."""
    file, prepared, metadata = machine.inspect_model(source, EvalSet(()))
    method = get_method(file.path, file.kind, options.get("method", defaults.METHOD))
    workload = Workload(
        supports_trees=prepared.supports_trees,
        prefix_tokens=options.get("depth", 0) + _TYPICAL_PREFIX_TOKENS,
        reasoning_tokens=options.get("reasoning_tokens", 0),
    )
    prepared = replace(prepared, workloads=[(method, workload)])
    plan = next(machine.generate_plans(source, file, prepared))
    return ModelInfo(metadata, plan.settings, plan.gpu_bytes)
