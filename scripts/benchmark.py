"""Time gguf-glue and its peers on the same file, tokens, threads and offload.

Each task runs in one wording, which is the best case for the peers' prefix caches.

gguf-glue is timed as a complete process with nothing cached, and its start-up is divided among the
tasks in proportion to their scoring time. A peer's time excludes starting, loading and tokenizing.
A peer's column gives its time divided by gguf-glue's.

"of llama-bench" is the token rate of gguf-glue's scoring alone, as a percentage of llama-bench's
rate at the depth of the task's prefix. "in wordings" is the same for a run in many wordings.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from peers import llama_bench, llama_server, lm_eval_harness, python_loops
from peers.workload import PeerConfig, PeerResult, TaskWorkload
from timed_run import TimedRun, time_uncached_run
from tokenization import tokenize_eval_set

from gguf_glue.analysis.predictions import compute_predictions
from gguf_glue.common.formatting import describe_placement
from gguf_glue.records import Run

_RUN_OPTIONS_BY_SHOTS = {"0": ["--shots", "0"], "all": []}


@dataclass(frozen=True)
class PeerOptions:
    """The command-line options that select and configure the peers."""

    programs_directory: Path | None
    harness_python: Path | None
    max_examples: int | None
    slot_count: int
    harness_dtype: str | None
    harness_batch_size: int
    sample_size: int

    @property
    def peer_names(self) -> list[str]:
        """The enabled peers, in the order of the table's columns."""
        names = ["plain loop", "tuned loop"]
        if self.programs_directory:
            names.append("llama-server")
        if self.harness_python:
            names.append("lm-eval")
        return names


class ScoringTotals(NamedTuple):
    """The sums over the splits of some tasks in one run of gguf-glue."""

    example_count: int
    seconds: float
    llama_bench_seconds: float  # for the same tokens at llama-bench's rate; 0 if it did not run

    def format_efficiency(self) -> str:
        """Return the token rate as a percentage of llama-bench's, or "" if that did not run."""
        return f"{self.llama_bench_seconds / self.seconds:.0%}" if self.llama_bench_seconds else ""


def build_workloads(
    model_path: Path, run: Run, max_examples: int | None
) -> dict[str, TaskWorkload]:
    """Return the prompt tokens of `run` and the labels that it predicted, by task name."""
    (predictions,) = compute_predictions([run])
    blocks_by_task = tokenize_eval_set(model_path, run.eval_set, run.settings.threads)
    workloads = {}
    for task_name, blocks in blocks_by_task.items():
        splits = predictions.tasks[task_name]
        labels = [int(choice) for split in splits for choice in split.choices]
        workloads[task_name] = TaskWorkload.from_blocks(
            blocks, labels, max_examples, uses_generation="text" in splits[0].outputs
        )
    return workloads


def measure_llama_bench_rates(
    config: PeerConfig, workloads: dict[str, TaskWorkload], programs_directory: Path | None
) -> dict[str, float]:
    """Return llama-bench's tokens per second by task name; infinity without the program."""
    if not programs_directory:
        return dict.fromkeys(workloads, math.inf)
    depths = [workload.prefix_tokens for workload in workloads.values()]
    rates = llama_bench.measure_token_rates(programs_directory, config, depths)
    return dict(zip(workloads, rates, strict=True))


def time_peers(
    config: PeerConfig, workloads: list[TaskWorkload], layer_count: int, options: PeerOptions
) -> list[list[PeerResult]]:
    """Return one list per peer, in the order of `options.peer_names`, with a result per workload.

    Transformers cannot follow llama.cpp's offload plan, so lm-eval is skipped unless all of the
    model's `layer_count` layers are offloaded, or none.
    """
    results = [
        [python_loops.time_plain_loop(config, task, options.sample_size) for task in workloads],
        [python_loops.time_tuned_loop(config, task) for task in workloads],
    ]
    if directory := options.programs_directory:
        results.append(
            [
                llama_server.time_workload(directory, config, task, options.slot_count)
                for task in workloads
            ]
        )
    if options.harness_python and config.settings.gpu_layers in (0, layer_count):
        results.append(
            lm_eval_harness.time_workloads(
                config,
                workloads,
                python_path=options.harness_python,
                dtype=options.harness_dtype,
                batch_size=options.harness_batch_size,
                sample_size=options.sample_size,
            )
        )
    return results


def sum_scoring_totals(run: Run, rates_by_task: dict[str, float]) -> ScoringTotals:
    """Return the totals of `run` over the tasks in `rates_by_task`, llama-bench's token rates."""
    example_count = 0
    seconds = 0.0
    llama_bench_seconds = 0.0
    for task_name, tokens_per_second in rates_by_task.items():
        for sample in run.eval_set.get_task_samples(task_name):
            result = run.results[sample.split.name]
            example_count += len(result)
            seconds += result.seconds
            llama_bench_seconds += result.token_count / tokens_per_second
    return ScoringTotals(example_count, seconds, llama_bench_seconds)


def format_result_rows(
    timed_run: TimedRun,
    multi_variant_run: Run,
    rates_by_task: dict[str, float],
    results_by_peer: list[list[PeerResult]],
) -> Iterator[list[str]]:
    """Yield the cells of a row per task, of their total, and of each peer's label agreement."""

    def format_timing_cells(rates: dict[str, float], peer_seconds: list[float]) -> list[str]:
        """Return the throughput, efficiency and peer cells for the tasks that `rates` names."""
        totals = sum_scoring_totals(timed_run.run, rates)
        seconds_with_startup = (
            totals.seconds * timed_run.process_seconds / timed_run.scoring_seconds
        )
        return [
            f"{totals.example_count / seconds_with_startup:.1f}",
            totals.format_efficiency(),
            sum_scoring_totals(multi_variant_run, rates).format_efficiency(),
            *(f"{seconds / seconds_with_startup:.2f}" for seconds in peer_seconds),
        ]

    for task_index, (task_name, rate) in enumerate(rates_by_task.items()):
        task_seconds = [results[task_index].seconds for results in results_by_peer]
        yield [task_name, *format_timing_cells({task_name: rate}, task_seconds)]
    total_seconds = [sum(result.seconds for result in results) for results in results_by_peer]
    yield ["total", *format_timing_cells(rates_by_task, total_seconds)]
    agreement_rates = (
        np.concatenate([result.label_matches for result in results]).mean()
        for results in results_by_peer
    )
    yield ["same label", "", "", "", *(f"{rate:.0%}" for rate in agreement_rates)]


def benchmark_model(
    model_path: Path, shots: str, run_options: list[str], peer_options: PeerOptions
) -> None:
    """Time gguf-glue and the peers on one model and one value of --shots, and print the rows."""
    timed_run = time_uncached_run(model_path, [*run_options, "--wordings", "1"])
    run = timed_run.run
    multi_variant_run = run  # only compared with llama-bench, so not worth a run without that
    if peer_options.programs_directory:
        multi_variant_run = time_uncached_run(model_path, run_options).run

    workloads = build_workloads(model_path, run, peer_options.max_examples)
    max_sequence_tokens = max(workload.max_sequence_tokens for workload in workloads.values())
    config = PeerConfig(model_path, run.settings, max_sequence_tokens)
    rates_by_task = measure_llama_bench_rates(config, workloads, peer_options.programs_directory)
    results_by_peer = time_peers(config, list(workloads.values()), run.model.layers, peer_options)

    for cells in format_result_rows(timed_run, multi_variant_run, rates_by_task, results_by_peer):
        print_table_row([run.model.name, shots, *cells])
    click.echo(
        f"{run.model.name} took {timed_run.process_seconds:.1f} s, "
        f"{timed_run.scoring_seconds:.1f} s of it scoring, "
        f"on {describe_placement(run.settings, run.model)}",
        err=True,
    )


def print_table_row(cells: list[str]) -> None:
    """Print `cells` as a row of a Markdown table."""
    click.echo(f"| {' | '.join(cells)} |")


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.option("--model", "model_paths", multiple=True, required=True, type=Path, help="Repeatable.")
@click.option(
    "--programs",
    "programs_directory",
    type=Path,
    help="The directory with llama-bench and llama-server.",
)
@click.option("--harness", "harness_python", type=Path, help="A Python executable with lm-eval.")
@click.option("--tasks", default="sst2,qnli,boolq,mnli,multirc", show_default=True)
@click.option(
    "--shots",
    "shots_values",
    multiple=True,
    default=list(_RUN_OPTIONS_BY_SHOTS),
    type=click.Choice(_RUN_OPTIONS_BY_SHOTS),
)
@click.option(
    "--peer-examples",
    "max_examples",
    type=int,
    help="Time the peers on this many examples per task, and extrapolate.",
)
@click.option(
    "--slots",
    "slot_count",
    default=2,
    show_default=True,
    help="llama-server's parallel slots. Try 32 on a GPU.",
)
@click.option("--harness-dtype", help="Try bfloat16 on a CPU that has instructions for it.")
@click.option(
    "--harness-batch",
    "harness_batch_size",
    default=4,
    show_default=True,
    help="lm-eval's batch size. Try 32 on a GPU.",
)
@click.option(
    "--sample",
    "sample_size",
    default=4,
    show_default=True,
    help="Examples per task for a peer without a prefix cache. Try 64 on a GPU.",
)
@click.argument("extra_run_options", nargs=-1, type=click.UNPROCESSED, metavar="[OPTIONS OF RUN]")
def main(
    model_paths: list[Path],
    tasks: str,
    shots_values: list[str],
    extra_run_options: list[str],
    **peer_arguments: Any,
) -> None:
    peer_options = PeerOptions(**peer_arguments)
    headers = ["file", "shots", "task", "examples/s", "of llama-bench", "in wordings"]
    headers += peer_options.peer_names
    print_table_row(headers)
    print_table_row(["---"] * len(headers))
    for model_path, shots in product(model_paths, shots_values):
        run_options = ["--tasks", tasks, *_RUN_OPTIONS_BY_SHOTS[shots], *extra_run_options]
        benchmark_model(model_path, shots, run_options, peer_options)


if __name__ == "__main__":
    main()
