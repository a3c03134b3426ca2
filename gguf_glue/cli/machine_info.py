"""Print the output of `gguf-glue info`."""

from rich.console import RenderableType
from rich.table import Table

from gguf_glue.common.formatting import describe_placement, format_bytes, sanitize_text
from gguf_glue.pipeline.machine_info import MachineInfo, ModelInfo
from gguf_glue.report.content.tables import format_tensor_types
from gguf_glue.report.formats.console import create_table, print_blocks, print_unwrapped


def print_machine_info(info: MachineInfo) -> None:
    """Print the back end, the GPUs, each model's plan, and any install instructions."""
    blocks: list[RenderableType] = [f"Back end: {info.backend}\nCPU threads: {info.threads}"]
    blocks.append(_build_gpu_table(info) if info.gpus else "No GPU is in use.")
    blocks += map(_format_model_info, info.models)
    if info.downloads:
        blocks.append(_build_download_table(info))
    print_blocks(*blocks)
    if info.advice:
        print_unwrapped(f"\n{info.advice}")


def _build_gpu_table(info: MachineInfo) -> Table:
    """Return each GPU's name with its free and total memory."""
    table = create_table("", "GPU", "device", "free", "total", text_column_count=2)
    for gpu in info.gpus:
        description = sanitize_text(gpu.description)
        table.add_row(description, gpu.name, format_bytes(gpu.free), format_bytes(gpu.total))
    return table


def _build_download_table(info: MachineInfo) -> Table:
    """Return the size of each model that is not yet downloaded."""
    table = create_table("", "on the hub", "download")
    for model_name, byte_count in info.downloads.items():
        table.add_row(sanitize_text(model_name), format_bytes(byte_count))
    return table


def _format_model_info(info: ModelInfo) -> str:
    """Return a model's architecture, file size, tensor types and offload plan, a line each."""
    model = info.model
    gpu_memory = f", in about {format_bytes(sum(info.gpu_bytes))}" if info.gpu_bytes else ""
    return (
        f"{model.name}\n"
        f"  Model:   {model.architecture}, {model.parameters:,} parameters, {model.layers} layers\n"
        f"  File:    {format_bytes(model.bytes)}, {model.bits_per_weight:.2f} bits per weight\n"
        f"  Tensors: {format_tensor_types(model)}\n"
        f"  Plan:    {describe_placement(info.settings, model)}{gpu_memory}; "
        f"batches of {info.settings.batch_tokens:,} tokens"
    )
