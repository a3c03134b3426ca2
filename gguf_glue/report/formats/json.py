"""Render the output of `--json`. Its keys are listed in `json_schema`."""

import json
from typing import Any

from gguf_glue.analysis.summary import Summary
from gguf_glue.report.content.headline import format_conclusion
from gguf_glue.report.formats import json_schema
from gguf_glue.report.formats.json_schema import ListOf, MapOf, ObjectSchema, Schema

FORMAT_VERSION = 1


def render_summary_json(summary: Summary) -> str:
    """Return `summary` as the JSON of `run`, `compare`, `sweep` and `demo`.

    It adds `conclusion`, which is null without a comparison. Without tasks, NaN scores become null.
    """
    document = _build_document(summary, json_schema.SUMMARY)
    document["conclusion"] = format_conclusion(summary) if summary.comparisons else None
    if not summary.runs[0].tasks:
        # The overall scores are then NaN, which is not valid JSON. Replace them with null.
        document = json.loads(json.dumps(document), parse_constant=lambda _: None)
    return json.dumps(document, indent=2, allow_nan=False)


def render_json(result: object, schema: ObjectSchema) -> str:
    """Return the attributes of `result` that `schema` lists as indented JSON, after `format`.

    This is the output of `info`, `models` and `errors` under --json.
    """
    return json.dumps(_build_document(result, schema), indent=2)


def _build_document(result: object, schema: ObjectSchema) -> dict[str, Any]:
    """Return the format version, followed by the keys of `schema` with their values in `result`."""
    return {"format": FORMAT_VERSION, **_serialize_value(result, schema)}


def _serialize_value(value: Any, schema: Schema) -> Any:
    """Convert `value` to the dicts and lists that `schema` describes. None stays None."""
    if value is None:
        return None
    if isinstance(schema, ListOf):
        return [_serialize_value(item, schema.item) for item in value]
    if isinstance(schema, MapOf):
        return {name: _serialize_value(item, schema.item) for name, item in value.items()}
    if isinstance(schema, dict):
        return {key: _serialize_value(getattr(value, key), child) for key, child in schema.items()}
    return value
