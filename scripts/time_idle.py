"""Estimate the utilization that the engine would reach on a GPU of a given speed, without a GPU.

It scores a comparison's tasks on the CPU, in GPU-sized batches, against a virtual clock on which
llama_decode returns at once and llama_synchronize waits for that GPU. Use `random_model.py tiny`.
"""

from contextlib import closing
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import click

from gguf_glue.defaults import KV_TYPE
from gguf_glue.engine.evaluate import Job, evaluate_model
from gguf_glue.engine.offload.planner import RESIDENT_BATCH_TOKENS
from gguf_glue.engine.prepare import prepare_model
from gguf_glue.models.gguf.metadata import read_model_file
from gguf_glue.options import Options, validate_options
from gguf_glue.pipeline.machine import Machine
from gguf_glue.records import Settings
from gguf_glue.tasks.task_dataset import build_eval_set

import llama_cpp  # isort: skip - the imports above preload NVIDIA's libraries

_original_decode = llama_cpp.llama_decode


class VirtualGpuClock:
    """Replacements for llama_decode and llama_synchronize that model an asynchronous GPU."""

    def __init__(self, tokens_per_second: float) -> None:
        self.offset_seconds = 0.0  # virtual time minus real time
        self._tokens_per_second = tokens_per_second
        self._batch_end_time = 0.0  # the virtual time at which the GPU finishes its batch

    def decode_batch(self, context: Any, batch: Any) -> int:
        """Decode `batch` on the CPU in zero virtual time, and record when the GPU would finish."""
        start_time = perf_counter()
        gpu_seconds = batch.n_tokens / self._tokens_per_second
        self._batch_end_time = start_time + self.offset_seconds + gpu_seconds
        status: int = _original_decode(context, batch)
        self.offset_seconds -= perf_counter() - start_time
        return status

    def wait_for_batch(self, _context: Any) -> None:
        """Advance the virtual time to the end of the GPU's batch, unless that has passed."""
        virtual_time = perf_counter() + self.offset_seconds
        self.offset_seconds += max(self._batch_end_time - virtual_time, 0)


def build_job(model_path: Path, options: Options) -> Job:
    """Return a job that scores a comparison's blocks on the CPU, with a GPU's batch size."""
    with closing(Machine(options)) as machine:
        thread_count = machine.threads
    model_file = read_model_file(model_path, "")
    blocks = list(build_eval_set(options, is_comparison=True).blocks.values())
    settings = Settings(
        backend="",
        devices=(),
        gpu_layers=0,
        layers_per_device=(),
        threads=thread_count,
        batch_tokens=RESIDENT_BATCH_TOKENS[0],
        kv_type=KV_TYPE,
    )
    context_params = prepare_model(model_file, blocks).get_context_params(settings.batch_tokens)
    blocks_by_key = {str(index): block for index, block in enumerate(blocks)}
    return Job(model_file, blocks_by_key, settings, context_params)


@click.command(help=__doc__)
@click.argument("model_path", metavar="MODEL", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--rate",
    "tokens_per_second",
    default=43900.0,
    help="The GPU's tokens per second. The default is an H100's on a 1B Q4_K file.",
)
@click.option("--data", help="A local copy of the hub's dataset.")
@click.option("--wordings", help="As for gguf-glue.")
@click.option("--threads", type=int, help="As for gguf-glue.")
def main(model_path: Path, tokens_per_second: float, **raw_options: object) -> None:
    job = build_job(model_path, validate_options(raw_options))
    clock = VirtualGpuClock(tokens_per_second)
    with patch.multiple(
        llama_cpp, llama_decode=clock.decode_batch, llama_synchronize=clock.wait_for_batch
    ):
        # An event is either a progress count or a block's key and result.
        results = [event[1] for event in evaluate_model(job) if isinstance(event, tuple)]
    token_count = sum(result.token_count for result in results)
    virtual_seconds = sum(result.seconds for result in results) + clock.offset_seconds
    utilization = token_count / tokens_per_second / virtual_seconds
    click.echo(
        f"{token_count:,} tokens, {job.settings.threads} threads: "
        f"busy {utilization:.1%} of the time"
    )


if __name__ == "__main__":
    main()
