"""The pipeline: resolve inputs, build datasets, score, analyze and decide, write outputs."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from gguf_glue.analysis.predictions import compute_predictions
from gguf_glue.analysis.report_data import ReportData, analyze_comparison, analyze_runs
from gguf_glue.analysis.summary import Summary
from gguf_glue.common.progress import Progress
from gguf_glue.errors import IncompleteError
from gguf_glue.models.workspace import Workspace
from gguf_glue.pipeline.comparability import require_candidates, require_comparable_runs
from gguf_glue.pipeline.criteria import resolve_criteria
from gguf_glue.pipeline.outputs import OutputWriter, require_writable_outputs
from gguf_glue.pipeline.saved_inputs import load_request_inputs
from gguf_glue.pipeline.submit import Submission
from gguf_glue.records import DecisionCriteria, Run
from gguf_glue.report.content.warnings import collect_warnings
from gguf_glue.request import Argument, Request


@dataclass(frozen=True)
class _ScoringResult:
    runs: Sequence[Run]  # in the order of the inputs
    failures: Sequence[tuple[str, str]] = ()  # (model name, error message)
    too_large: dict[str, int] = field(default_factory=dict)  # bytes needed, by model name


def execute_request(request: Request) -> Summary | None:
    """Load or score the inputs of `request`, analyze them and write the output files.

    Returns the summary, or None for `submit`, which writes its zip instead. Raises IncompleteError
    if a model fails, after the other models are scored and reported.
    """
    workspace = create_workspace(request)
    for warning in request.warnings:
        workspace.progress.warn(warning)
    require_writable_outputs(request)
    submission = Submission(request) if request.command == "submit" else None

    inputs = load_request_inputs(request, workspace.progress)
    saved_runs = [entry for entry in inputs if isinstance(entry, Run)]
    criteria = resolve_criteria(request, saved_runs)
    if len(saved_runs) == len(inputs):
        require_candidates(request, len(saved_runs))
        scored = _ScoringResult(saved_runs)
    else:
        scored = _score_inputs(request, inputs, criteria, workspace, submission)

    output_writer = OutputWriter(request, workspace)
    if submission:  # test rows have no labels, so there is nothing to analyze
        predictions = compute_predictions(scored.runs)
        submission.write_zip(predictions[0])
        output_writer.write_predictions(predictions)
        return None

    report_data = _analyze(request, scored, criteria)
    summary = output_writer.write_all(report_data, criteria, scored.runs, saved_runs)
    if summary.failures:
        raise IncompleteError("\n".join(summary.failures), summary)
    return summary


def check_request(request: Request) -> None:
    """Raise if an output file is not writable, or if --fit auto finds no GPU.

    `execute_request` checks both too. Call this before any slow step that precedes it.
    """
    require_writable_outputs(request)
    resolve_criteria(request, saved_runs=[])


def create_workspace(request: Request) -> Workspace:
    """Return a `Workspace` with the output directory, --keep and progress of `request`."""
    progress = Progress(request.options.get("progress", False))
    return Workspace(request.output_directory, request.options.get("keep", True), progress)


def _score_inputs(
    request: Request,
    inputs: Sequence[Run | Argument],
    criteria: DecisionCriteria,
    workspace: Workspace,
    submission: Submission | None,
) -> _ScoringResult:
    """Resolve the models among `inputs`, build their datasets, and score what is not saved.

    A sweep's candidates are planned and quantized here too. The result holds the successful runs,
    the failed models and the models that --fit excluded.
    """
    # These modules load llama.cpp, which a request with only results files does not need.
    from gguf_glue.pipeline.datasets import build_datasets
    from gguf_glue.pipeline.inputs import resolve_inputs
    from gguf_glue.pipeline.scoring import score_entries
    from gguf_glue.pipeline.session import Session
    from gguf_glue.pipeline.sweep import plan_sweep

    saved_runs = [entry for entry in inputs if isinstance(entry, Run)]
    input_paths = [run.path for run in saved_runs]
    with closing(Session(workspace, request.options, input_paths)) as session:
        # Models are resolved first, so that a mistyped path does not wait for a data download.
        entries = resolve_inputs(session, request, inputs, criteria.memory_budget)
        datasets = build_datasets(session, request, entries, saved_runs, submission)
        if request.command == "sweep":
            entries = plan_sweep(session, request, entries, datasets, criteria.memory_budget)
        runs = score_entries(session, request, entries, datasets, criteria)
    failures = [(source.name, str(error)) for source, error in session.failures.items()]
    return _ScoringResult(runs, failures, session.too_large)


def _analyze(request: Request, scored: _ScoringResult, criteria: DecisionCriteria) -> ReportData:
    """Return the report data for `scored`: the scores, failures and warnings.

    Unless the command is `run`, the first run is the reference: raises if the runs are not
    comparable, and with two or more runs adds the verdicts and the decision.
    """
    if request.command != "run":
        require_comparable_runs(request, scored.runs)
    if request.command != "run" and len(scored.runs) > 1:
        report_data = analyze_comparison(scored.runs, criteria)
    else:
        report_data = analyze_runs(scored.runs, criteria.memory_budget.context)
    failed_models = [name for name, _ in scored.failures]
    messages = list(dict.fromkeys(message for _, message in scored.failures))
    summary = replace(report_data.summary, too_large=scored.too_large, failures=messages)
    summary = replace(summary, warnings=collect_warnings(summary))
    return replace(report_data, summary=summary, failed_models=failed_models)
