"""Read the benchmarks' original downloads into the column layout of their hub copies."""

from collections.abc import Callable, Iterator
from pathlib import Path

from gguf_glue.data.limits import iter_within_limits
from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.readers.decoding import decode_file, iter_nonblank_lines
from gguf_glue.data.readers.json_rows import read_json
from gguf_glue.data.source import Source
from gguf_glue.data.table import Row, Table
from gguf_glue.errors import GlueError


def read_original_file(path: Path, source: Source) -> Table:
    """Return the rows of an original TSV or JSON file, flattening SuperGLUE's nested records."""
    if path.suffix == ".tsv":
        return _read_tsv(path, source.header)
    table = read_json(path, source.key)
    flatten = _FLATTENERS_BY_CONFIG.get(source.config or "")
    if not flatten:
        return table
    try:
        return Table(table.origin, [row for record in table.rows for row in flatten(record)])
    except (LookupError, TypeError) as error:
        raise GlueError(
            f"{path} does not have the structure of the original file. Download it again."
        ) from error


def _read_tsv(path: Path, header: list[str]) -> Table:
    """Return the table in a TSV file, parsed without quoting or stripping.

    If `header` is empty, the first line names the columns. Raise for a line of another width.
    """
    lines = iter_nonblank_lines(decode_file(path).text)
    if not header and (first_line := next(lines, None)):
        _, header_text = first_line
        header = [normalize_name(name) for name in header_text.split("\t")]
    rows, line_numbers = [], []
    for line_number, line in iter_within_limits(lines, path):
        cells = line.split("\t")
        if len(cells) != len(header):
            raise GlueError(
                f"{path}, line {line_number}, has {len(cells)} cells, but the header has "
                f"{len(header)}. Download the file again."
            )
        rows.append(dict(zip(header, cells, strict=True)))
        line_numbers.append(line_number)
    return Table(str(path), rows, line_numbers=line_numbers)


def _flatten_multirc(record: Row) -> Iterator[Row]:
    """Yield one row per candidate answer to each question of a MultiRC passage."""
    for question in record["passage"]["questions"]:
        for answer in question["answers"]:
            yield {
                "paragraph": record["passage"]["text"],
                "question": question["question"],
                "answer": answer["text"],
                "idx": {
                    "paragraph": record["idx"],
                    "question": question["idx"],
                    "answer": answer["idx"],
                },
                "label": answer.get("label"),
            }


def _flatten_record(record: Row) -> Iterator[Row]:
    """Yield one row per query of a ReCoRD passage, with the entity spans resolved to text."""
    text = record["passage"]["text"]
    entities = [text[span["start"] : span["end"] + 1] for span in record["passage"]["entities"]]
    for query in record["qas"]:
        yield {
            "passage": text,
            "query": query["query"],
            "entities": entities,
            "answers": [answer["text"] for answer in query.get("answers", [])],
            "idx": {"passage": record["idx"], "query": query["idx"]},
        }


def _flatten_wsc(record: Row) -> Iterator[Row]:
    """Yield a WSC row whose spans are spelled as in its text where possible, like `wsc.fixed`."""
    row = record | record["target"]
    for key in ("span1_text", "span2_text"):
        cleaned = row[key].rstrip(".").replace("\n", " ")
        spellings = row[key], cleaned[0].lower() + cleaned[1:], cleaned[0].upper() + cleaned[1:]
        row[key] = next((span for span in spellings if span in record["text"]), row[key])
    yield row


_FLATTENERS_BY_CONFIG: dict[str, Callable[[Row], Iterator[Row]]] = {
    "multirc": _flatten_multirc,
    "record": _flatten_record,
    "wsc.fixed": _flatten_wsc,
}
