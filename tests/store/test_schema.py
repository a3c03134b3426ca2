"""Stored keys are independent of attribute names. The golden tests pin the keys themselves."""

import json
from dataclasses import fields, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gguf_glue.records import DataOrigin, ExampleMetadata, PromptSpec, Recipe, TextCorpus
from gguf_glue.store import schema

SCHEMAS = {
    name: value for name, value in vars(schema).items() if isinstance(value, schema.RecordSchema)
}


def round_trip_json(document):
    return json.loads(json.dumps(document))


@pytest.mark.parametrize("name", SCHEMAS)
def test_every_field_has_exactly_one_stored_key(name):
    record_schema = SCHEMAS[name]
    field_names = [field.name for field in fields(record_schema.record_type)]
    assert sorted(record_schema.attributes_by_key.values()) == sorted(field_names)


@pytest.mark.parametrize(
    ("record_type", "record_schema"),
    [
        (PromptSpec, schema.PROMPT),
        (Recipe, schema.RECIPE),
        (ExampleMetadata, schema.EXAMPLE_METADATA),
    ],
)
@given(data=st.data())
def test_record_survives_a_round_trip(record_type, record_schema, data):
    record = data.draw(st.builds(record_type, **{field.name: ... for field in fields(record_type)}))
    assert record_schema.decode(round_trip_json(record_schema.encode(record))) == record


@pytest.mark.parametrize("changes", [{"chunk_tokens": 64}, {"system_prompt": "Be brief."}])
def test_text_corpus_survives_a_round_trip(changes):
    corpus = TextCorpus("notes", DataOrigin(None, None, "a file"), 9, 3, "digest", None)
    corpus = replace(corpus, file_name="notes.txt", cache_salt="salt", **changes)
    decoded = schema.decode_dataset(round_trip_json(schema.encode_dataset(corpus)))
    assert vars(decoded) == vars(corpus)


def test_value_of_the_wrong_type_is_rejected():
    with pytest.raises(ValueError, match="imatrix_disabled"):
        schema.RECIPE.decode({"quant": "Q4_0", "twin": [1]})
