"""Write what a request produces besides results files: reports, predictions and its request."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from gguf_glue.analysis.predictions import RunPredictions
from gguf_glue.analysis.report_data import ReportData
from gguf_glue.analysis.summary import Summary
from gguf_glue.common.digests import compute_digest
from gguf_glue.common.output_files import OutputFile
from gguf_glue.errors import GlueError
from gguf_glue.models.workspace import Workspace
from gguf_glue.records import DecisionCriteria, Run
from gguf_glue.report.content.commands import build_next_command
from gguf_glue.report.exports import create_report_file, export_report
from gguf_glue.report.formats.markdown import render_markdown
from gguf_glue.report.formats.predictions import create_predictions_file, iter_json_lines
from gguf_glue.request import Request
from gguf_glue.store.saved_requests import save_request


def require_writable_outputs(request: Request) -> None:
    """Raise if the --predictions file or the report cannot be written, so that no work is lost."""
    for file in (_get_predictions_file(request), _get_report_file(request)):
        if file:
            file.require_writable()


def _get_predictions_file(request: Request) -> OutputFile | None:
    path = request.options.get("predictions")
    return create_predictions_file(Path(path)) if path else None


def _get_report_file(request: Request) -> OutputFile | None:
    """Return the file of `report -o`, or None for another command or for `-o -`."""
    if request.command == "report" and request.output_path:
        return create_report_file(request.output_path)
    return None


class OutputWriter:
    """Writes the output files of one request."""

    def __init__(self, request: Request, workspace: Workspace) -> None:
        self._request = request
        self._directory = workspace.directory
        self._progress = workspace.progress
        self._predictions_file = _get_predictions_file(request)
        self._report_file = _get_report_file(request)

    def write_predictions(self, predictions: Sequence[RunPredictions]) -> None:
        """Write the file for --predictions, if the request has that option."""
        if self._predictions_file:
            self._predictions_file.write(iter_json_lines(predictions))

    def write_all(
        self,
        report_data: ReportData,
        criteria: DecisionCriteria,
        runs: Sequence[Run],
        saved_inputs: Sequence[Run],
    ) -> Summary:
        """Write the --predictions file and the report, and return the completed summary.

        `compare` and `sweep` write an HTML page and a request file to the output directory.
        `report` writes its -o file, or prints Markdown for `-o -`. `run` has no report. The summary
        gains the report's path, the suggested next command and the logged warnings. `saved_inputs`
        are the runs that the request passed as results files.
        """
        self.write_predictions(report_data.runs)
        report_path = None
        if self._request.is_comparison:
            report_path = self._write_page(report_data)
            self._save_request(criteria, runs[1:], saved_inputs)
        elif self._report_file:
            export_report(self._report_file, report_data)
            report_path = self._report_file.path
        elif self._request.command == "report":
            print(render_markdown(report_data.summary), end="")
        return replace(
            report_data.summary,
            next_command=self._build_next_command(report_data.summary),
            warnings=self._progress.warnings + report_data.summary.warnings,
            report_file=str(report_path) if report_path else None,
        )

    def _save_request(
        self, criteria: DecisionCriteria, candidates: Sequence[Run], saved_inputs: Sequence[Run]
    ) -> None:
        """Save `criteria` and the limits of `candidates` as JSON, for a later `report`.

        An OSError is only a warning, so that the verdict is not lost.
        """
        try:
            save_request(self._directory, criteria, candidates, [run.path for run in saved_inputs])
        except OSError as error:
            self._progress.warn(
                f"Could not save the request in {self._directory} ({error.strerror}). "
                "Pass `report` the same --margin, --max-kl and --limit."
            )

    def _write_page(self, report_data: ReportData) -> Path | None:
        """Write the HTML page and return its path. On a write error, warn and return None."""
        try:
            page = self._choose_page_file(report_data)
            export_report(page, report_data)
        except (GlueError, OSError) as error:
            self._progress.warn(f"The page is missing. {error}")
            return None
        return page.path

    def _choose_page_file(self, report_data: ReportData) -> OutputFile:
        """Return the output file `report.DIGEST.html`, with a digest of the runs and criteria.

        If that file exists and is edited or not writable, ".2", ".3" and so on follow the digest.
        """
        summary = report_data.summary
        reference = summary.runs[0]
        digest = compute_digest(
            [(entry.run.path.name, entry.run.eval_set.example_count) for entry in report_data.runs],
            list(reference.tasks),
            {name: (text.tokens, text.limit) for name, text in reference.text.items()},
            (summary.margin, summary.max_kl, summary.fit_bytes, summary.context),
            reference.stopping,
        )
        suffixes = (f".{number}" if number > 1 else "" for number in count(1))
        paths = (self._directory / f"report.{digest[:10]}{suffix}.html" for suffix in suffixes)
        return next(file for file in map(create_report_file, paths) if file.is_replaceable())

    def _build_next_command(self, summary: Summary) -> str | None:
        """Return a command line that could give `summary.best_guess` a passing verdict.

        Returns None if there is none, or if the request is not `compare` or `sweep`.
        """
        request = self._request
        if not request.is_comparison:
            return None
        command_line = [request.command, *map(str, request.arguments)]
        if request.recipes:
            command_line += ["--quants", ",".join(map(str, request.recipes))]
        if request.imatrix_path:
            command_line += ["--imatrix", str(request.imatrix_path)]
        options = dict(request.options)
        if request.system_argument is not None:
            options["system"] = request.system_argument
        return build_next_command(summary, command_line, options)
