"""Print the summary of a scoring command, and set the exit code for --check."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click

from gguf_glue.errors import IncompleteError, UsageError

if TYPE_CHECKING:
    from gguf_glue.analysis.summary import Summary

# The least favourable verdict comes first, and takes precedence.
_EXIT_CODES_BY_VERDICT = {"worse": 3, "undecided": 4}


def validate_check_option(check: bool, options: Mapping[str, Any]) -> None:
    """Raise `UsageError` if `check` is set and `options` has --text but no --tasks or --max-kl."""
    if check and options["text"] and not (options["tasks"] or options["max_kl"]):
        raise UsageError(
            "--check needs a limit on KL when --text is given without --tasks. "
            "Add one, as in --max-kl 0.05."
        )


def execute_and_print(
    compute_summary: Callable[[], "Summary"], *, as_json: bool, details: bool
) -> "Summary":
    """Call `compute_summary`, and print and return its result.

    If some models fail, print the summary of the others before re-raising the error.
    """
    try:
        summary = compute_summary()
    except IncompleteError as error:
        if error.summary:
            _print_summary(error.summary, as_json=as_json, details=details)
        raise
    _print_summary(summary, as_json=as_json, details=details)
    return summary


def exit_on_failed_check(summary: "Summary") -> None:
    """Exit with 3 if any candidate is worse, or else with 4 if any is undecided."""
    verdicts = {verdict for comparison in summary.comparisons for verdict in comparison.verdicts}
    for verdict, exit_code in _EXIT_CODES_BY_VERDICT.items():
        if verdict in verdicts:
            raise click.exceptions.Exit(exit_code)


def _print_summary(summary: "Summary", *, as_json: bool, details: bool) -> None:
    """Print `summary` as JSON or as tables. The imports are lazy so that `--help` stays fast."""
    from gguf_glue.report.formats.json import render_summary_json
    from gguf_glue.report.formats.terminal import print_summary

    if as_json:
        click.echo(render_summary_json(summary))
    else:
        print_summary(summary, details)
