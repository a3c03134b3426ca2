"""Time the work outside llama.cpp on all of GLUE, and the commands on synthetic runs of it."""

import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tokenization import tokenize_eval_set

import gguf_glue
from gguf_glue.defaults import KV_TYPE, SUITE
from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.engine.batching.passages import split_by_passage
from gguf_glue.engine.batching.prefix_trees import plan_scoring
from gguf_glue.engine.batching.sizing import BatchLimits
from gguf_glue.engine.offload.planner import CPU_BATCH_TOKENS
from gguf_glue.options import Options, validate_options
from gguf_glue.pipeline.machine import Machine
from gguf_glue.records import BlockResult, EvalSet, Footprint, ModelMetadata, Settings
from gguf_glue.store.cache import ResultCache
from gguf_glue.tasks import registry
from gguf_glue.tasks.task_dataset import build_eval_set, load_splits

assert sys.platform != "win32", "Peak memory is read with `resource`, which needs Unix."
import resource  # noqa: E402

_MAX_RUNS = 25
_MAXRSS_UNITS_PER_MIB = 1 << (20 if sys.platform == "darwin" else 10)  # bytes on macOS, else KiB
# Runs the command in its arguments, and prints that command's ru_maxrss.
_PEAK_MEMORY_CODE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

# A synthetic log-probability is a base value plus standard normal noise that all runs share.
_BASE_LOGPROB = -9
_GOLD_LOGPROB_BONUS = 1.4
_NOISE_STD_PER_RUN_INDEX = 0.02  # later runs deviate more, like smaller quantizations
_SYNTHETIC_SETTINGS = Settings(
    backend="synthetic",
    devices=(),
    gpu_layers=0,
    layers_per_device=(),
    threads=1,
    batch_tokens=CPU_BATCH_TOKENS,
    kv_type=KV_TYPE,
)


@contextmanager
def print_duration(label: str) -> Iterator[None]:
    """Print the wall-clock seconds of the `with` block, followed by `label`."""
    start_time = perf_counter()
    yield
    click.echo(f"{perf_counter() - start_time:6.2f} s  {label}")


def write_replicated_glue(output_directory: Path, options: Options, copy_count: int) -> None:
    """Write GLUE as Parquet files for --data, with `copy_count` copies of each row.

    Each copy's first text field starts with its index, so that no two copies share a group.
    """
    for renderer, split in load_splits(registry.resolve_tasks(SUITE), options):
        text_field = renderer.task.fields[0]
        config_directory = output_directory / str(split.source.config)
        config_directory.mkdir(exist_ok=True)
        for copy_index in range(copy_count):
            rows = [
                row | {text_field: f"{copy_index} {row[text_field]}"} for row in split.table.rows
            ]
            path = config_directory / f"{split.source.split}-{copy_index}.parquet"
            pq.write_table(pa.Table.from_pylist(rows), path)


def count_planned_tokens(blocks: Iterable[TokenBlock]) -> int:
    """Plan the CPU batches for `blocks`, and return their token count without shared prefixes."""
    limits = BatchLimits(CPU_BATCH_TOKENS)
    token_count = 0
    for block in blocks:
        for example_indices, passage in split_by_passage(block, limits, branching=True):
            batches = plan_scoring(block.select_examples(example_indices, len(passage)), limits)
            token_count += len(passage) + sum(len(batch.tokens) for batch in batches)
    return token_count


def save_synthetic_run(
    output_directory: Path, base_model: ModelMetadata, eval_set: EvalSet, run_index: int
) -> Path:
    """Write a results file with random log-probabilities for `eval_set`, and return its path.

    A higher `run_index` gives a smaller model that deviates more from run 0.
    """
    model = replace(base_model, name=f"synthetic-{run_index}", sha256=f"{run_index:02}" * 32)
    cache = ResultCache(output_directory, model.name, model.sha256, "synthetic", eval_set)
    writer = cache.create_writer(model, _SYNTHETIC_SETTINGS)
    shared_rng = np.random.default_rng(_MAX_RUNS)  # a seed that no run index equals
    run_rng = np.random.default_rng(run_index)
    for sample in eval_set.task_samples:
        is_gold = np.round(sample.gold)[:, None] == np.arange(len(sample.split.labels))
        noise = shared_rng.normal(size=is_gold.shape)
        noise += _NOISE_STD_PER_RUN_INDEX * run_index * run_rng.normal(size=is_gold.shape)
        logprobs = (_GOLD_LOGPROB_BONUS * is_gold + noise + _BASE_LOGPROB).astype(np.float32)
        for span in sample.spans:
            outputs = {"logprobs": logprobs[span.start : span.stop]}
            writer.save_block(
                writer.block_keys[span], BlockResult(outputs, token_count=1, seconds=1)
            )
    writer.finish(
        Footprint(
            context=4096,
            memory_bytes=(_MAX_RUNS - run_index) << 30,
            latency_seconds=1,
            generated_tokens_per_second=1,
        )
    )
    return writer.path


def measure_peak_mib(command: list[str]) -> int:
    """Run `command`, and return its peak resident memory in MiB.

    It runs under a small intermediate process, because a child's peak starts at its parent's size.
    """
    max_rss = int(subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY_CODE, *command]))
    return max_rss // _MAXRSS_UNITS_PER_MIB


def time_command(arguments: list[object], api_call: Callable[[], object] | None = None) -> None:
    """Print the time and peak memory of `gguf-glue arguments`, and the time of `api_call`."""
    with print_duration(f"{arguments[0]}, as a process"):
        peak_mib = measure_peak_mib([sys.executable, "-m", "gguf_glue", *map(str, arguments)])
    click.echo(f"          in {peak_mib:,} MiB")
    if api_call:
        with print_duration(f"{arguments[0]}, from Python"):
            api_call()


def time_all_commands(results_paths: list[Path], output_directory: Path) -> None:
    """Time each command that needs no model on `results_paths`, and print the page's size."""
    page_path = output_directory / "report.html"
    time_command(["--help"])
    time_command(["tasks"], gguf_glue.list_tasks)
    time_command(
        ["compare", *results_paths, "--out", output_directory],
        lambda: gguf_glue.compare(*results_paths, out=output_directory),
    )
    time_command(
        ["report", *results_paths, "-o", page_path],
        lambda: gguf_glue.write_report(*results_paths, output=page_path),
    )
    time_command(["errors", *results_paths[:2]], lambda: gguf_glue.list_errors(*results_paths[:2]))
    click.echo(f"The page on {len(results_paths)} runs has {page_path.stat().st_size / 1e6:.1f} MB")


@click.command(help=__doc__)
@click.argument("model_path", metavar="MODEL", type=click.Path(exists=True, path_type=Path))
@click.option("--data", help="A local copy of the hub's dataset.")
@click.option("--limit", help="As for gguf-glue.")
@click.option("--times", "copy_count", default=1, help="Use this many copies of each row.")
@click.option(
    "--runs", "run_count", default=_MAX_RUNS, type=click.IntRange(2, _MAX_RUNS), show_default=True
)
def main(model_path: Path, copy_count: int, run_count: int, **raw_options: object) -> None:
    options = validate_options(raw_options)
    model = gguf_glue.info(model_path).models[0].model
    with TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        if copy_count > 1:
            write_replicated_glue(work_directory, options, copy_count)
            options["data"] = work_directory
        with print_duration("all four"):
            with print_duration("load and render"):
                eval_set = build_eval_set(options)
            with print_duration("tokenize"):
                blocks_by_task = tokenize_eval_set(model_path, eval_set, Machine(options).threads)
            with print_duration("plan"):
                token_count = count_planned_tokens(chain(*blocks_by_task.values()))
            with print_duration("save"):
                results_paths = [save_synthetic_run(work_directory, model, eval_set, run_index=0)]
        peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // _MAXRSS_UNITS_PER_MIB
        click.echo(
            f"{eval_set.example_count:,} examples, {token_count:,} tokens, at most {peak_mib:,} MiB"
        )
        for run_index in range(1, run_count):
            results_paths.append(save_synthetic_run(work_directory, model, eval_set, run_index))
        time_all_commands(results_paths, work_directory)


if __name__ == "__main__":
    main()
