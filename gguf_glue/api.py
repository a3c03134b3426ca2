"""The Python API. Each command of `gguf-glue` is a thin layer over one of these functions."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from gguf_glue import defaults
from gguf_glue.analysis.examples import ExampleList
from gguf_glue.analysis.predictions import compute_predictions
from gguf_glue.analysis.summary import Summary
from gguf_glue.errors import UsageError
from gguf_glue.options import NamesOrPaths, Options, validate_options
from gguf_glue.pipeline.evaluate import check_request, create_workspace, execute_request
from gguf_glue.pipeline.saved_inputs import load_results_files, load_summary_runs
from gguf_glue.pipeline.wrong_answers import find_wrong_answers
from gguf_glue.report.formats.predictions import iter_table_rows
from gguf_glue.request import Argument, Request, build_request

if TYPE_CHECKING:
    from pandas import DataFrame

    from gguf_glue.models.local_stores import ModelCatalog
    from gguf_glue.pipeline.machine_info import MachineInfo

_DEMO_TEXT_TOKENS = 1500


def run(*models: Argument, **options: Unpack[Options]) -> Summary:
    """Score each model, save its results file, and return the scores.

    Work that is already saved is not repeated. If a model fails, raises IncompleteError after the
    others are scored.
    """
    if not models:
        raise UsageError("Pass at least one model.")
    return _summarize(build_request("run", models, options))


def compare(
    reference: Argument,
    *candidates: Argument,
    margin: float = defaults.MARGIN,
    **options: Unpack[Options],
) -> Summary:
    """Score what is not saved, and return each candidate's paired differences and verdict.

    Each argument is a model or a results file. If `reference` is a directory or a repo, its most
    precise file is the reference. `margin` is the largest acceptable loss, in points. Results files
    and an HTML report are written to the output directory.
    """
    return _summarize(build_request("compare", [reference, *candidates], options, margin=margin))


def sweep(
    model: Argument,
    quants: str | Sequence[str] = defaults.QUANTS,
    *,
    imatrix: str | Path | None = None,
    margin: float = defaults.MARGIN,
    **options: Unpack[Options],
) -> Summary:
    """Quantize a full-precision `model` to each of `quants`, and `compare` those files with it.

    `imatrix` is an importance matrix from llama-imatrix. `margin` is the largest acceptable loss,
    in points.
    """
    return _summarize(
        build_request("sweep", [model], options, margin=margin, quants=quants, imatrix=imatrix)
    )


def demo(*, margin: float = defaults.MARGIN, **options: Unpack[Options]) -> Summary:
    """Sweep a small downloaded model, on a built-in sample unless data or tasks are passed."""
    from gguf_glue.models import demo_model

    options = _add_demo_defaults(validate_options(options))
    request = build_request("sweep", [], options, margin=margin, quants=demo_model.QUANTS)
    check_request(request)  # before the download
    model_path = demo_model.ensure_f16_model(create_workspace(request))
    return _summarize(replace(request, arguments=(model_path,)))


def _add_demo_defaults(options: Options) -> Options:
    """Return `options` completed with the tasks, text and limits that the demo uses."""
    demo_defaults: Options = {}
    if not options.keys() & {"text", "tasks", "data"}:
        # The built-in sample is too small for a verdict, but KL still separates the files.
        demo_defaults |= {"text_tokens": _DEMO_TEXT_TOKENS, "tasks": "demo"}
        demo_defaults["text"] = defaults.CHAT_TEXT
    elif "text" not in options:
        demo_defaults["tasks"] = defaults.SUITE
    if str((demo_defaults | options).get("tasks")) == "demo":
        demo_defaults["limit"] = "all"  # repeating so few rows in more wordings decides nothing
    return demo_defaults | options


def write_report(
    *results: Argument,
    output: str | Path,
    tasks: NamesOrPaths | None = None,
    text: NamesOrPaths | None = None,
    limit: int | Literal["all"] | None = None,
    margin: float | None = None,
    max_kl: float | None = None,
    fit: int | str | None = None,
    context: int | None = None,
) -> Summary:
    """Write a report on the `results` files to `output`, and return its summary.

    The first file is the reference, and nothing is scored. The suffix of `output` selects .html,
    .md, .csv, .yaml or .svg, and "-" prints Markdown. `tasks`, `text` and `limit` select among the
    saved examples. `margin` and `max_kl` default to the strictest among the candidates' last
    comparisons. `fit` is a GPU memory budget at `context` tokens.
    """
    options = {
        "tasks": tasks,
        "text": text,
        "limit": limit,
        "max_kl": max_kl,
        "fit": fit,
        "context": context,
    }
    output_path = None if output == "-" else output
    return _summarize(build_request("report", results, options, margin=margin, output=output_path))


def submit(model: Argument, output: str | Path, **options: Unpack[Options]) -> Path:
    """Predict a benchmark's test sets, and write the leaderboard's zip to `output`.

    Returns the zip's path. The `tasks` option is "glue" (the default) or "superglue".
    """
    request = build_request("submit", [model], options, output=output)
    execute_request(request)
    assert request.output_path
    return request.output_path


def _summarize(request: Request) -> Summary:
    """Execute a request of any command but `submit`, and return its summary."""
    summary = execute_request(request)
    assert summary
    return summary


def list_errors(
    results: Argument,
    other: Argument | None = None,
    *,
    tasks: NamesOrPaths | None = None,
    limit: int | Literal["all"] = defaults.ERROR_LIST_LIMIT,
) -> ExampleList:
    """Return the examples that the run in `results` gets wrong, or that flip against `other`.

    Both are results files. The examples are ranked by the first run's confidence. `limit` is the
    maximum length of the list, and does not truncate the sample.
    """
    options = validate_options({"tasks": tasks, "limit": limit})
    max_count = options.pop("limit")  # of the list, and not of the sample
    runs = load_results_files([results] if other is None else [results, other], options)
    return find_wrong_answers(runs, None if max_count == "all" else max_count)


def predictions(
    *results: Argument | Summary,
    tasks: NamesOrPaths | None = None,
    limit: int | Literal["all"] | None = None,
) -> "DataFrame":
    """Return a row per example and model, from one `Summary` or from results files.

    A row has the text, the gold label, the prediction and its confidence. `tasks` and `limit`
    select among the saved examples as --tasks and --limit do.
    """
    from pandas import DataFrame

    options = validate_options({"tasks": tasks, "limit": limit})
    paths = [result for result in results if not isinstance(result, Summary)]
    if len(paths) == len(results):
        runs = load_results_files(paths, options)
    elif len(results) == 1 and isinstance(results[0], Summary):
        runs = load_summary_runs(results[0], options)
    else:
        raise UsageError("Pass either one Summary or results files.")
    return DataFrame(iter_table_rows(compute_predictions(runs)))


def list_models() -> "ModelCatalog":
    """Return the GGUF files that other programs have stored on this machine, by base model."""
    from gguf_glue.engine.worker_process import Worker
    from gguf_glue.models.local_stores import scan_local_stores

    with closing(Worker()) as worker:
        return worker.call("Reading the models", scan_local_stores)


def info(*models: Argument, **options: Unpack[Options]) -> "MachineInfo":
    """Return the back end, the GPUs, and each model's tensor types and offload plan."""
    from gguf_glue.pipeline.machine_info import inspect_machine

    return inspect_machine(models, validate_options(options))
