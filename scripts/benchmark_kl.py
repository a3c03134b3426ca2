"""Measure KL on a complete text with gguf-glue and with llama-perplexity, and time both.

The first model is the reference. Both tools are timed as complete processes with nothing cached:
gguf-glue's time includes hashing the files and writing its page.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, NamedTuple

import click

_LOG_TAIL_CHARACTERS = 2000


class LogMetric(NamedTuple):
    """How to read one metric from llama-perplexity's log."""

    pattern: str  # its first group is the value
    scale: float = 1  # converts the value to gguf-glue's unit


_METRICS_BY_JSON_KEY = {
    "reference_perplexity": LogMetric(r"Final estimate: PPL = ([\d.]+)"),
    "perplexity": LogMetric(r"Mean PPL\(Q\) +: +([\d.]+)"),
    "kl": LogMetric(r"Mean +KLD: +([\d.]+)"),
    "kl_p99": LogMetric(r"99\.0% +KLD: +([\d.]+)"),
    "top_agreement": LogMetric(r"Same top p: +([\d.]+)", scale=0.01),
}
_CHUNK_COUNT = LogMetric(r"over (\d+) chunks")


def run_gguf_glue(
    model_paths: list[Path], text_path: Path, context_tokens: int, output_directory: str
) -> Any:
    """Run `gguf-glue compare` on the complete text with nothing cached, and return its JSON."""
    command = [
        *(sys.executable, "-m", "gguf_glue", "compare", *model_paths),
        *("--text", text_path, "--text-tokens", "all", "--text-context", context_tokens),
        *("--out", output_directory, "--json"),
    ]
    env = os.environ | {"XDG_CACHE_HOME": output_directory}  # hides the saved file hashes
    return json.loads(subprocess.check_output(list(map(str, command)), env=env))


def run_llama_perplexity(
    executable: Path, run_json: Any, logits_path: Path, context_tokens: int, *options: object
) -> str:
    """Run llama-perplexity with the model, threads and offload of `run_json`; return its log.

    It writes the reference's logits to `logits_path`, or reads them if --kl-divergence is passed.
    """
    settings = run_json["settings"]
    command = [
        *(executable, "-m", run_json["model_path"]),
        *("-t", settings["threads"], "-ngl", settings["gpu_layers"]),
        *("--kl-divergence-base", logits_path, "-c", context_tokens),
        *options,
    ]
    return subprocess.check_output(list(map(str, command)), stderr=subprocess.STDOUT, text=True)


def parse_metric(metric: LogMetric, log: str) -> float:
    """Return the value of `metric` in llama-perplexity's `log`, in gguf-glue's unit."""
    match = re.search(metric.pattern, log)
    if not match:
        raise click.ClickException(
            f"llama-perplexity's log has no match for {metric.pattern!r}. It ends with:\n"
            f"{log[-_LOG_TAIL_CHARACTERS:]}"
        )
    return float(match[1]) * metric.scale


def format_comparison_row(comparison_json: Any, log: str, peer_token_count: int) -> str:
    """Return a table row with one candidate's metrics from gguf-glue's JSON and from `log`."""
    (text_metrics,) = comparison_json["text"].values()
    cells = [comparison_json["candidate"], f"{text_metrics['tokens']:,} / {peer_token_count:,}"]
    for key, metric in _METRICS_BY_JSON_KEY.items():
        cells.append(f"{text_metrics[key]:.5g} / {parse_metric(metric, log):.5g}")
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("model_paths", metavar="MODELS...", nargs=-1, required=True, type=Path)
@click.option("--text", "text_path", type=Path, required=True)
@click.option(
    "--programs",
    "programs_directory",
    type=Path,
    required=True,
    help="The directory with llama-perplexity.",
)
@click.option("--context", "context_tokens", default=512, show_default=True)
def main(
    model_paths: list[Path], text_path: Path, programs_directory: Path, context_tokens: int
) -> None:
    executable = programs_directory / "llama-perplexity"
    with TemporaryDirectory() as output_directory:
        start_time = perf_counter()
        summary = run_gguf_glue(model_paths, text_path, context_tokens, output_directory)
        gguf_glue_seconds = perf_counter() - start_time
        reference, *candidates = summary["runs"]

        logits_path = Path(output_directory, "logits")
        start_time = perf_counter()
        reference_log = run_llama_perplexity(
            executable, reference, logits_path, context_tokens, "-f", text_path
        )
        candidate_logs = [
            run_llama_perplexity(executable, run, logits_path, context_tokens, "--kl-divergence")
            for run in candidates
        ]
        peer_seconds = perf_counter() - start_time
        results_bytes = Path(reference["results_file"]).stat().st_size
        logits_bytes = logits_path.stat().st_size

    # llama-perplexity scores the second half of each chunk, except for its last token.
    tokens_per_chunk = context_tokens - 1 - context_tokens // 2
    token_count = int(parse_metric(_CHUNK_COUNT, reference_log)) * tokens_per_chunk
    click.echo("Cells give gguf-glue / llama-perplexity.")
    click.echo(f"| file | tokens | {' | '.join(_METRICS_BY_JSON_KEY)} |")
    for comparison, candidate_log in zip(summary["comparisons"], candidate_logs, strict=True):
        click.echo(format_comparison_row(comparison, reference_log + candidate_log, token_count))
    click.echo(f"Seconds: {gguf_glue_seconds:.1f} / {peer_seconds:.1f}")
    click.echo(
        "The reference's bytes per token: "
        f"{results_bytes / token_count:,.0f} / {logits_bytes / token_count:,.0f}"
    )


if __name__ == "__main__":
    main()
