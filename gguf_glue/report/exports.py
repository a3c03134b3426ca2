"""Write a report in the format that the output file's extension selects."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gguf_glue.analysis.report_data import ReportData
from gguf_glue.common.output_files import OutputFile
from gguf_glue.errors import UsageError
from gguf_glue.report.formats import csv, html, markdown, model_card


class _ReportFormat(NamedTuple):
    render: Callable[[ReportData], str]
    trailer: str  # the template of the file's last bytes, which hold its checksum


_XML_TRAILER = "<!-- Written by gguf-glue, checksum {checksum} -->\n"
_YAML_TRAILER = "# Written by gguf-glue, checksum {checksum}\n"
_CSV_TRAILER = "{checksum}\n"  # it fills the last cell

_YAML_FORMAT = _ReportFormat(
    lambda data: model_card.render_model_index(data.summary), _YAML_TRAILER
)
_FORMATS_BY_EXTENSION = {
    ".html": _ReportFormat(html.render_html, _XML_TRAILER),
    ".md": _ReportFormat(lambda data: markdown.render_markdown(data.summary), _XML_TRAILER),
    ".csv": _ReportFormat(lambda data: csv.render_csv(data.summary), _CSV_TRAILER),
    ".yaml": _YAML_FORMAT,
    ".svg": _ReportFormat(lambda data: html.render_svg(data.summary), _XML_TRAILER),
    ".yml": _YAML_FORMAT,
}


def create_report_file(path: Path) -> OutputFile:
    """Return the unwritten output file for a report at `path`. Raise for an unknown extension."""
    trailer = _get_format(path).trailer
    return OutputFile(path, "report", lambda checksum: trailer.format(checksum=checksum).encode())


def export_report(file: OutputFile, data: ReportData) -> None:
    """Render `data` in the format of the extension of `file`, and write it there."""
    report = _get_format(file.path).render(data)
    file.write([report.encode(errors="replace")])


def _get_format(path: Path) -> _ReportFormat:
    """Return the format for the extension of `path`, or raise a `UsageError`."""
    extension = path.suffix.lower()
    if extension not in _FORMATS_BY_EXTENSION:
        raise UsageError(
            f"--output {path} has no supported extension. "
            f"Use one of: {', '.join(_FORMATS_BY_EXTENSION)}."
        )
    return _FORMATS_BY_EXTENSION[extension]
