"""Extract text and tags from rendered reports, and records from predictions files."""

import json
from html.parser import HTMLParser
from pathlib import Path

from markdown_it import MarkdownIt


class ParsedHtml(HTMLParser):
    """A document's start `tags`, and its `text` without styles and scripts, on one line."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self._text_nodes = []
        self.feed(html)
        self.text = collapse_whitespace(" ".join(self._text_nodes))

    def handle_starttag(self, tag, _attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self._text_nodes.append(data)


def parse_markdown(markdown):
    """Return the `ParsedHtml` of `markdown`, rendered as CommonMark with tables."""
    return ParsedHtml(MarkdownIt("commonmark").enable("table").render(markdown))


def collapse_whitespace(text):
    """Return `text` on one line with single spaces, which undoes a terminal's line wrapping."""
    return " ".join(text.split())


def list_results_files(summary_json):
    """Return the path of each run's results file in the parsed output of --json."""
    return [run["results_file"] for run in summary_json["runs"]]


def read_predictions(path, **expected_values):
    """Return the records of a --predictions file that have the given key values."""
    records = map(json.loads, Path(path).read_text().splitlines())
    return [record for record in records if expected_values.items() <= record.items()]
