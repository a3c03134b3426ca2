"""Check gguf-glue on this machine's GPU, time it, and write a page to paste into a bug report.

It takes at most 8 minutes and needs no network: its model has random weights. With no GPU it runs
on a simulated one, which needs a C compiler and, the first time, a download of llama.cpp's headers.
"""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import simulated_gpu
from gpu_checks import CheckFailedError, GpuChecks

import gguf_glue
from gguf_glue.common.formatting import format_bytes
from gguf_glue.pipeline.machine_info import MachineInfo

_TIMEOUT_SECONDS = 460  # for all checks together
_SIMULATED_GPU_BYTES = 8 << 30


class CheckResult(NamedTuple):
    has_passed: bool
    message: str  # in Markdown


def run_check(check: Callable[[], str]) -> CheckResult:
    """Call `check`, and return whether it passed together with its status and measurements."""
    try:
        return CheckResult(has_passed=True, message=f"ok: {check()}")
    except CheckFailedError as error:
        return CheckResult(has_passed=False, message=f"**FAILED**: {error}")
    except subprocess.TimeoutExpired:
        message = f"**timed out**: all checks must finish within {_TIMEOUT_SECONDS} s"
        return CheckResult(has_passed=False, message=message)


def enable_simulated_gpu(build_directory: Path) -> None:
    """Compile the simulated back end, and give every later child process one simulated GPU."""
    os.environ["GPU_LIBRARY"] = str(simulated_gpu.build_library(build_directory))
    os.environ["GPU_MEMORY"] = str(_SIMULATED_GPU_BYTES)
    python_path = [str(simulated_gpu.SITE_DIRECTORY), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, python_path))
    sys.path.append(str(simulated_gpu.SITE_DIRECTORY))  # worker processes inherit sys.path


def format_page_header(info: MachineInfo) -> list[str]:
    """Return the Markdown lines that name the GPUs, the platform and the llama.cpp build."""
    gpu_lines = [
        f"- {gpu.description}: {format_bytes(gpu.free)} free of {format_bytes(gpu.total)}"
        for gpu in info.gpus
    ]
    return [
        "# gguf-glue's GPU check\n",
        *gpu_lines,
        f"- {platform.platform()}, Python {platform.python_version()}, {info.threads} threads",
        f"- {info.backend}\n",
    ]


@click.command(help=__doc__)
@click.option("-o", "--output", "output_path", type=Path, default="gpu-check.md", show_default=True)
@click.option(
    "--programs",
    "programs_directory",
    type=Path,
    help="The directory with llama-bench and llama-server, to time them too.",
)
def main(output_path: Path, programs_directory: Path | None) -> None:
    if output_path.exists():
        raise click.ClickException(f"{output_path} already exists. Pass a new path with -o.")
    start_time = time.monotonic()
    with TemporaryDirectory() as work_directory:
        info = gguf_glue.info()
        has_real_gpu = bool(info.gpus)
        if not has_real_gpu:
            click.echo(info.advice or "llama.cpp detects no GPU. Using a simulated one.", err=True)
            enable_simulated_gpu(Path(work_directory))
            info = gguf_glue.info()
        checks = GpuChecks(
            work_directory=Path(work_directory),
            deadline=start_time + _TIMEOUT_SECONDS,
            programs_directory=programs_directory.resolve() if programs_directory else None,
            has_real_gpu=has_real_gpu,
        )
        lines = format_page_header(info)
        click.echo("\n".join(lines))
        results = []
        for title, check in checks.get_checks_by_title().items():
            result = run_check(check)
            results.append(result)
            # The page is meant to be published, so it names no local directory.
            message = result.message.replace(work_directory, ".").replace(str(Path.home()), "~")
            lines.append(f"- {title}, {message}")
            click.echo(lines[-1])
    lines.append(f"It took {time.monotonic() - start_time:.0f} s.\n")
    output_path.write_text("\n".join(lines), encoding="utf-8")
    click.echo(f"Wrote {output_path}")
    sys.exit(0 if all(result.has_passed for result in results) else 1)


if __name__ == "__main__":
    main()
