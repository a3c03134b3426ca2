"""Render a report as one self-contained HTML page, and its overview chart as SVG."""

import base64
import hashlib
import textwrap
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from gguf_glue.analysis.examples import Example
from gguf_glue.analysis.report_data import ReportData
from gguf_glue.analysis.summary import Summary
from gguf_glue.common.formatting import sanitize_text
from gguf_glue.errors import UsageError
from gguf_glue.report.content import breakdown_tables, charts, divergence, messages, tables
from gguf_glue.report.content.view_model import build_view_model

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_MAX_EXAMPLE_CHARACTERS = 1200


def render_html(data: ReportData) -> str:
    """Return the report's page, with its styles and script inlined so that it needs no network."""
    script = (_TEMPLATE_DIRECTORY / "page.js").read_text(encoding="utf-8")
    # With this hash in its Content-Security-Policy, the page can run no other script.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    example_lists = data.examples if data.summary.runs[0].tasks else []
    examples = [example for example_list in example_lists for example in example_list.shown]
    return _render_template(
        "page.html",
        data.summary,
        data=data,
        examples=sorted(examples, key=_get_example_sort_key),
        script=Markup(script),
        script_hash=script_hash,
    )


def _get_example_sort_key(example: Example) -> tuple[bool, float]:
    """Return a key that sorts correct-to-wrong flips first, then by descending confidence.

    The confidence is the first model's.
    """
    reference_answer = example.said[0]
    candidate_answer = example.said[-1]
    is_regression = reference_answer.right and not candidate_answer.right
    return not is_regression, -(reference_answer.confidence or 0)


def render_svg(summary: Summary) -> str:
    """Return the overview chart with its table and notes. Raise if the chart would be empty."""
    if not charts.build_overview_chart(summary).bars:
        raise UsageError(
            f"The results of {summary.runs[0].model.name} hold only perplexity, so an .svg would "
            "have no chart. Add a candidate's results file, or write .md."
        )
    return _render_template("chart.svg", summary)


def _render_template(template_name: str, summary: Summary, **variables: object) -> str:
    """Render a template with `variables`, `summary` and its view model. End it in one newline."""
    view = build_view_model(summary)
    shorten = view.short_names.shorten
    template = _create_environment().get_template(template_name)
    output = template.render(
        summary=summary,
        view=view,
        shorten=shorten,
        short_names=[shorten(run.model.name) for run in summary.runs],
        **variables,
    )
    return output.rstrip() + "\n"


@cache
def _create_environment() -> Environment:
    """Return the Jinja environment, which escapes and sanitizes every interpolated string."""
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: sanitize_text(value) if type(value) is str else value,
    )
    environment.globals.update(
        breakdown_tables=breakdown_tables,
        charts=charts,
        divergence=divergence,
        messages=messages,
        tables=tables,
        wrap_text=textwrap.wrap,
    )
    environment.filters["truncate_middle"] = _truncate_middle
    return environment


def _truncate_middle(text: str) -> str:
    """Return `text`, with its middle replaced by an ellipsis if it is too long for the report.

    At most `_MAX_EXAMPLE_CHARACTERS` are kept, half from each end, as the question comes last.
    """
    if len(text) <= _MAX_EXAMPLE_CHARACTERS:
        return text
    half_length = _MAX_EXAMPLE_CHARACTERS // 2
    return f"{text[:half_length]} [\N{HORIZONTAL ELLIPSIS}] {text[-half_length:]}"
