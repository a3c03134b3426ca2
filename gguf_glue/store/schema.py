"""The JSON keys under which records are stored.

These keys are the file format, and cache keys are digests of the encoded records. Renaming an
attribute therefore changes only a value in these tables. Changing a key needs a new format.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from gguf_glue.records import (
    DataOrigin,
    ExampleMetadata,
    Footprint,
    MemoryNeeds,
    ModelMetadata,
    PromptSpec,
    Recipe,
    Settings,
    TaskSplit,
    TextCorpus,
)

RecordT = TypeVar("RecordT")
Document = dict[str, Any]


class RecordSchema(Generic[RecordT]):
    """Converts between a dataclass and its stored JSON object."""

    def __init__(
        self,
        record_type: type[RecordT],
        nested: Mapping[str, "RecordSchema[Any]"] | None = None,
        /,
        **attributes_by_key: str,
    ) -> None:
        """Each keyword maps a stored JSON key to the name of an attribute of `record_type`.

        `nested` gives the schema for each key whose value is itself a record.
        """
        self.record_type = record_type
        self.attributes_by_key = attributes_by_key
        self._nested = nested or {}

    def encode(self, record: RecordT) -> Document:
        """Return `record` as a JSON-serializable dict with the stored keys."""
        document = {key: getattr(record, name) for key, name in self.attributes_by_key.items()}
        for key, schema in self._nested.items():
            if document[key] is not None:
                document[key] = schema.encode(document[key])
        return document

    def decode(self, document: Document) -> RecordT:
        """Return the validated record. A key that `document` lacks takes the field's default."""
        values = {}
        for key, name in self.attributes_by_key.items():
            if key in document:
                is_record = key in self._nested and document[key] is not None
                values[name] = (
                    self._nested[key].decode(document[key]) if is_record else document[key]
                )
        return self._validator.validate_python(values)

    @cached_property
    def _validator(self) -> TypeAdapter[RecordT]:
        return TypeAdapter(self.record_type)


RECIPE = RecordSchema(
    Recipe,
    quant="quant",
    overrides="overrides",
    twin="imatrix_disabled",
    source="source",
    source_sha256="source_sha256",
    imatrix="imatrix",
)
MODEL = RecordSchema(
    ModelMetadata,
    {"recipe": RECIPE},
    name="name",
    file="file",
    sha256="sha256",
    bytes="bytes",
    parameters="parameters",
    bits_per_weight="bits_per_weight",
    architecture="architecture",
    kind="kind",
    layers="layers",
    tensor_types="tensor_types",
    chat_template="chat_template",
    tokenizer="tokenizer",
    base_model="base_model",
    fingerprints="fingerprints",
    lacks_pre_tokenizer="lacks_pre_tokenizer",
    recipe="recipe",
)
SETTINGS = RecordSchema(
    Settings,
    backend="backend",
    devices="devices",
    gpu_layers="gpu_layers",
    layers_per_device="layers_per_device",
    threads="threads",
    batch_tokens="batch_tokens",
    kv_type="kv_type",
    engine="engine",
)
MEMORY_NEEDS = RecordSchema(
    MemoryNeeds,
    weights="weights",
    contexts="contexts",
    kv_cache="kv_cache",
    others="others",
    kv_type="kv_type",
)
FOOTPRINT = RecordSchema(
    Footprint,
    {"needs": MEMORY_NEEDS},
    context="context",
    memory_bytes="memory_bytes",
    latency_seconds="latency_seconds",
    generated_tokens_per_second="generated_tokens_per_second",
    gpu_bytes="gpu_bytes",
    computer="computer",
    needs="needs",
)
PROMPT = RecordSchema(
    PromptSpec,
    instruction="instruction",
    worked_examples="fewshot_examples",
    answers="answers",
    chat="uses_chat_template",
    cue="answer_prefix",
    depth="filler_tokens",
    filler="filler",
    method="method",
    reasoning_tokens="reasoning_tokens",
    system="system_prompt",
    max_tokens="max_tokens",
    turns="has_conversations",
)
EXAMPLE_METADATA = RecordSchema(
    ExampleMetadata,
    choices="choices",
    answers="answers",
    right="correct_choices",
    tags="tags",
    unit="unit",
)
ORIGIN = RecordSchema(DataOrigin, repo="repo", config="config", split="split")
TASK_SPLIT = RecordSchema(
    TaskSplit,
    {"source": ORIGIN, "prompt": PROMPT},
    task="task_name",
    name="name",
    source="origin",
    model_labelled="is_model_labelled",
    total_rows="row_count",
    seed="seed",
    template="template_name",
    version="template_version",
    prompt="prompt",
    labels="labels",
    values="label_values",
    metrics="metrics",
    official_rows="official_row_count",
    labelled="is_labelled",
    attacks="clean_task",
    many_wordings="has_prompt_variants",
    check="answer_format",
    file="file_name",
    title="title",
    reading="column_options",
    digest="content_digest",
    longest_bytes="max_example_bytes",
)
TEXT_CORPUS = RecordSchema(
    TextCorpus,
    {"source": ORIGIN},
    task="name",
    source="origin",
    total_rows="passage_count",
    seed="seed",
    text="content_digest",
    chunk_tokens="chunk_tokens",
    system="system_prompt",
    file="file_name",
    digest="cache_salt",
    longest_bytes="max_example_bytes",
)


def encode_dataset(dataset: TaskSplit | TextCorpus) -> Document:
    """Return an entry of the `splits` document, in which tasks and texts have the same keys."""
    if isinstance(dataset, TaskSplit):
        return TASK_SPLIT.encode(dataset) | {"text": "", "chunk_tokens": 0}
    document = TEXT_CORPUS.encode(dataset)
    del document["system"]  # stored inside the prompt
    return document | {
        "name": dataset.split_name,
        "chunk_tokens": dataset.chunk_tokens or 0,
        "template": "plain" if dataset.chunk_tokens else "chat",
        "prompt": encode_text_prompt(dataset),
        # The remaining keys have a meaning only for tasks.
        "model_labelled": False,
        "version": 1,
        "labels": [],
        "values": None,
        "metrics": [],
        "official_rows": None,
        "labelled": True,
        "attacks": None,
        "many_wordings": False,
        "check": "",
        "title": "",
        "reading": {},
    }


def decode_dataset(document: Document) -> TaskSplit | TextCorpus:
    """Return the task split or text corpus that an entry of the `splits` document describes."""
    if not document.get("text"):
        return TASK_SPLIT.decode(document)
    system_prompt = document["prompt"]["system"]
    chunk_tokens = document["chunk_tokens"] or None
    return TEXT_CORPUS.decode(document | {"system": system_prompt, "chunk_tokens": chunk_tokens})


def encode_text_prompt(corpus: TextCorpus) -> Document:
    """Return the prompt that is stored for a text. It is empty apart from the system prompt."""
    prompt = PromptSpec(
        instruction="",
        fewshot_examples=(),
        answers=(),
        uses_chat_template=not corpus.chunk_tokens,
        answer_prefix="",
        method="text",
        system_prompt=corpus.system_prompt,
    )
    return PROMPT.encode(prompt)
