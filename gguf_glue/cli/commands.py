"""The commands. Their docstrings are the `--help` text, which lazy imports keep fast."""

import shutil
import sys
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import Any

import click

import gguf_glue
from gguf_glue import defaults
from gguf_glue.cli.error_handling import ErrorHandlingGroup
from gguf_glue.cli.options import (
    add_inference_options,
    add_json_option,
    add_list_option,
    add_margin_option,
    add_options,
    add_scoring_options,
    add_verdict_options,
)
from gguf_glue.cli.summary_output import (
    execute_and_print,
    exit_on_failed_check,
    validate_check_option,
)
from gguf_glue.common.formatting import sanitize_text

_PACKAGES_IN_VERSION = ("gguf-glue", "llama-cpp-python")


def _print_version(context: click.Context, _parameter: click.Parameter, is_set: bool) -> None:
    """Print the package versions and exit, if --version `is_set`."""
    if is_set:
        from importlib.metadata import version

        click.echo(", ".join(f"{name} {version(name)}" for name in _PACKAGES_IN_VERSION))
        context.exit()


@click.group(cls=ErrorHandlingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    expose_value=False,
    callback=_print_version,
    help="Show this version and llama-cpp-python's, and exit.",
)
def main() -> None:
    """Measure what a quantized GGUF file loses against full precision."""
    # On Windows, redirected output uses a code page that cannot encode most characters.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command("run")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@add_scoring_options
def run_models(models: tuple[str, ...], as_json: bool, details: bool, **options: Any) -> None:
    """Score each model and save its results.

    A MODEL is a GGUF file, a folder of them, a name in Ollama such as llama3.1:8b, or a hub
    reference such as owner/repo:Q4_K_M. Write MODEL@kv=q8_0 to quantize its KV cache.
    """
    compute_summary = partial(gguf_glue.run, *models, progress=True, **options)
    execute_and_print(compute_summary, as_json=as_json, details=details)


@main.command("compare")
@click.argument("reference")
@click.argument("candidates", metavar="[CANDIDATE]...", nargs=-1)
@add_scoring_options
@add_verdict_options
def compare_models(
    reference: str,
    candidates: tuple[str, ...],
    as_json: bool,
    details: bool,
    check: bool,
    **options: Any,
) -> None:
    """Say what each candidate loses against the reference.

    Each argument is a GGUF file, a name in Ollama, a hub reference such as owner/repo:Q4_K_M, or a
    saved results file, whose questions the models are then asked. Given a whole repo, or a folder
    of models or of results files, its most precise file is the reference. Write MODEL@kv=q8_0 to
    quantize a model's KV cache.
    """
    validate_check_option(check, options)
    compute_summary = partial(gguf_glue.compare, reference, *candidates, progress=True, **options)
    summary = execute_and_print(compute_summary, as_json=as_json, details=details)
    if check:
        exit_on_failed_check(summary)


@main.command("sweep")
@click.argument("model")
@click.option(
    "--quants",
    metavar="A,B",
    multiple=True,
    default=[",".join(defaults.QUANTS)],
    show_default=True,
    help="The types to try, or recipes such as Q4_K_M@ffn_down=q6_k.",
)
@click.option("--imatrix", metavar="FILE", help="An importance matrix, which some types need.")
@add_scoring_options
@add_verdict_options
def sweep_quants(model: str, as_json: bool, details: bool, check: bool, **options: Any) -> None:
    """Quantize a full-precision GGUF file, then compare."""
    validate_check_option(check, options)
    compute_summary = partial(gguf_glue.sweep, model, progress=True, **options)
    summary = execute_and_print(compute_summary, as_json=as_json, details=details)
    if check:
        exit_on_failed_check(summary)


@main.command("demo")
@add_scoring_options
@add_verdict_options
def run_demo(as_json: bool, details: bool, check: bool, **options: Any) -> None:
    """Sweep a small downloaded model on a built-in sample.

    The sample is model-labelled and is not GLUE. With --data or --tasks, GLUE itself is used.
    """
    compute_summary = partial(gguf_glue.demo, progress=True, **options)
    summary = execute_and_print(compute_summary, as_json=as_json, details=details)
    program = "gguf-glue"
    if not shutil.which(program):  # scripts/run_demo.py does not activate the environment
        program = str(Path(sys.executable).with_name(program))
    example_command = f"{program} compare model-F16.gguf model-Q4_K_M.gguf"
    click.echo(f"\nNow with your own files:\n  {example_command}", err=as_json)
    if check:
        exit_on_failed_check(summary)


@main.command("report")
@click.argument("results", metavar="RESULTS...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    required=True,
    help="The file to write, or - to print Markdown.",
)
@add_list_option("--tasks", "Only these of the saved tasks.")
@add_list_option("--text", "Only these of the saved texts.")
@click.option("--limit", metavar="N", help="Only the sample that this --limit gives.")
@add_margin_option(None)
@add_options("max_kl", "fit", "context")
def write_report(results: tuple[str, ...], **options: Any) -> None:
    """Write a report from results files. The first is the reference.

    The extension chooses the format: .html, .md, .csv, .yaml for a model card's model-index,
    or .svg for the main chart alone.
    """
    summary = gguf_glue.write_report(*results, **options)
    if summary.report_file:
        click.echo(sanitize_text(summary.report_file))


@main.command("errors")
@click.argument("results")
@click.argument("other_results", metavar="[RESULTS]", required=False)
@add_list_option("--tasks", "Only these of the saved tasks.")
@click.option(
    "--limit",
    metavar="N|all",
    default=str(defaults.ERROR_LIST_LIMIT),
    show_default=True,
    help="How many to show.",
)
@add_json_option
def list_errors(results: str, other_results: str | None, as_json: bool, **options: Any) -> None:
    """List the examples that one model gets wrong, or that flip between two."""
    from gguf_glue.cli.example_list import print_example_list
    from gguf_glue.report.formats import json_schema
    from gguf_glue.report.formats.json import render_json

    examples = gguf_glue.list_errors(results, other_results, **options)
    if as_json:
        click.echo(render_json(examples, json_schema.EXAMPLE_LIST))
    else:
        print_example_list(examples, is_comparison=bool(other_results))


@main.command("submit")
@click.argument("model")
@click.option("-o", "--output", metavar="FILE.zip", required=True, help="The zip to write.")
@add_inference_options
def write_submission(model: str, output: str, **options: Any) -> None:
    """Predict the test sets, for the GLUE or SuperGLUE leaderboard.

    Use --tasks superglue for the second.
    """
    zip_path = gguf_glue.submit(model, output, progress=True, **options)
    click.echo(sanitize_text(str(zip_path)))


@main.command("tasks")
@click.argument("task", required=False)
@click.option(
    "--new",
    "new_task_path",
    metavar="FILE",
    help="Write a task file to edit: a blank one, a copy of TASK, or one for a data FILE.",
)
@add_options("data", "label", "columns", "answers", "prompt", "shots", "system")
def list_tasks(task: str | None, new_task_path: str | None, **options: Any) -> None:
    """List the tasks, or show one with its prompt. TASK may be a task file or a data file."""
    from gguf_glue.cli.task_list import print_task_details, print_task_list

    if new_task_path is not None:
        column_options = {name: options[name] for name in ("label", "columns", "answers")}
        path = sanitize_text(str(gguf_glue.new_task(new_task_path, task, **column_options)))
        click.echo(f"Wrote {path}. Edit it, then check it with: gguf-glue tasks {path}")
        return
    tasks = gguf_glue.list_tasks(task, **options)
    if len(tasks) == 1:
        print_task_details(tasks[0])
    else:
        print_task_list(tasks)


@main.command("info")
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@add_options("depth", "reasoning_tokens", "gpu_layers", "max_vram")
@add_json_option
def show_info(models: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Show the back end and GPUs, and a model's tensor types and offload plan."""
    from gguf_glue.cli.machine_info import print_machine_info
    from gguf_glue.report.formats import json_schema
    from gguf_glue.report.formats.json import render_json

    machine_info = gguf_glue.info(*models, **options)
    if as_json:
        click.echo(render_json(machine_info, json_schema.MACHINE_INFO))
    else:
        print_machine_info(machine_info)


@main.command("models")
@add_json_option
def list_models(as_json: bool) -> None:
    """List the GGUF files of Ollama, LM Studio, llama.cpp and the hub on this machine."""
    from gguf_glue.cli.model_list import print_model_catalog
    from gguf_glue.report.formats import json_schema
    from gguf_glue.report.formats.json import render_json

    catalog = gguf_glue.list_models()
    if as_json:
        click.echo(render_json(catalog, json_schema.MODEL_CATALOG))
    else:
        print_model_catalog(catalog)
