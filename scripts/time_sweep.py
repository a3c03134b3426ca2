"""Time `sweep` as a process and from Python: first with nothing saved, then with saved results.

Pass its options as --name=value. With `random_model.py tiny`, decoding is nearly free, which
exposes the overhead around it.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import click
from timed_run import sum_scoring_seconds

import gguf_glue
from gguf_glue.store.reader import read_run

_CACHED_REPETITIONS = 3

_SweepFunction = Callable[[Path, list[str]], None]


def run_sweep_as_process(model_path: Path, options: list[str]) -> None:
    subprocess.check_output([sys.executable, "-m", "gguf_glue", "sweep", model_path, *options])


def run_sweep_from_python(model_path: Path, options: list[str]) -> None:
    """Call `gguf_glue.sweep` with each --name=value in `options` as a keyword argument."""
    keyword_arguments: dict[str, Any] = {}
    for option in options:
        name, value = option.removeprefix("--").split("=", 1)
        keyword_arguments[name.replace("-", "_")] = value
    gguf_glue.sweep(model_path, **keyword_arguments)


def time_sweep(run_sweep: _SweepFunction, model_path: Path, options: list[str]) -> float:
    """Return the wall-clock seconds of `run_sweep(model_path, options)`."""
    start_time = perf_counter()
    run_sweep(model_path, options)
    return perf_counter() - start_time


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("model_path", metavar="MODEL", type=click.Path(exists=True, path_type=Path))
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def main(model_path: Path, options: list[str]) -> None:
    sweep_functions = {"As a process": run_sweep_as_process, "From Python": run_sweep_from_python}
    for title, run_sweep in sweep_functions.items():
        with TemporaryDirectory() as output_directory:
            sweep_options = [*options, f"--out={output_directory}"]
            uncached_seconds = time_sweep(run_sweep, model_path, sweep_options)
            cached_seconds = median(
                time_sweep(run_sweep, model_path, sweep_options) for _ in range(_CACHED_REPETITIONS)
            )
            runs = map(read_run, Path(output_directory).glob("*.sqlite"))
            scoring_seconds = sum(map(sum_scoring_seconds, runs))
        click.echo(
            f"{title}: {uncached_seconds:.1f} s, {scoring_seconds:.1f} s of it scoring; "
            f"{cached_seconds:.1f} s once saved, as the median of {_CACHED_REPETITIONS}"
        )


if __name__ == "__main__":
    main()
