"""The schema of a task file. Its `data` section is in `gguf_glue.data.source`."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults, but ruff cannot see the base class)

from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gguf_glue.data.limits import MAX_ANSWERS
from gguf_glue.data.normalization import normalize_name, normalize_spelling
from gguf_glue.data.source import InlineRows, Name, Names, Source, TaskFileSection, ensure_list
from gguf_glue.options import AnswerFormat

Metric = Literal[
    "accuracy", "f1", "macro_f1", "matthews", "pearson", "spearman",
    "exact_match", "token_f1", "parity",
]  # fmt: skip

TASK_FILE_SUFFIXES = (".yaml", ".yml")

_REGRESSION_METRICS = {"pearson", "spearman"}
_MULTIPLE_CHOICE_METRICS = {"accuracy", "exact_match", "token_f1"}
_CLASSIFICATION_METRICS = {"accuracy", "f1", "macro_f1", "matthews", "exact_match", "parity"}


def format_column_lookup(column: str) -> str:
    """Return how `column` appears in the expression that is generated for a list of columns."""
    return f"row[{column!r}]"


def _convert_column_list(value: object) -> object:
    """Convert a list of columns to the Jinja expression that lists their cells.

    Any other `value` is returned unchanged.
    """
    if isinstance(value, list):
        lookups = (format_column_lookup(normalize_name(column)) for column in value)
        return f"[{', '.join(lookups)}]"
    return value


def _convert_null(text: str) -> str:
    """Return "" for YAML's null, which the task-file loader leaves as text."""
    return "" if text in ("null", "~") else text


T = TypeVar("T")
# A column, a list of columns, or a Jinja expression over the row.
Expression = Annotated[str | None, BeforeValidator(_convert_column_list)]
NullableText = Annotated[str, AfterValidator(_convert_null)]
Label = Annotated[str, AfterValidator(normalize_spelling)]
OneOrMany = Annotated[list[T], BeforeValidator(ensure_list)]
Alternatives = Annotated[list[T], BeforeValidator(ensure_list), Field(min_length=1)]


class Template(TaskFileSection):
    """A prompt template. A prompt variant takes one item from each of its three lists."""

    version: int = 1
    instruction: Alternatives[NullableText] = [""]  # Jinja only if `has_variants`
    example: Alternatives[str]  # Jinja over the row
    answers: Alternatives[dict[Name, str]] = [{}]  # text by label; if empty, the label itself
    answer: str = "{{ choice }}"  # Jinja, rendered for each of the row's choices
    hide: Names = []  # columns to mask
    chat: bool = True  # whether to apply the model's chat template
    answer_prefix: NullableText = Field(default="\nAnswer:", alias="cue")
    zero_shot: bool = False

    @property
    def alternative_counts(self) -> dict[str, int]:
        return {
            "instruction": len(self.instruction),
            "example": len(self.example),
            "answers": len(self.answers),
        }

    @property
    def has_variants(self) -> bool:
        """Whether `instruction`, `example` or `answers` lists several alternatives."""
        return max(self.alternative_counts.values()) > 1


class Task(TaskFileSection):
    """A task definition. Missing `fields`, `labels` and `templates` are inferred from the data."""

    # These three are set by the loader, and are not task-file keys.
    name: str = Field(exclude=True)
    file_name: str | None = Field(default=None, exclude=True)  # None for a built-in task
    notes: list[str] = Field(default=[], exclude=True)  # warnings from reading the task file

    title: str = ""
    data: OneOrMany[Source] = Field(min_length=1)
    test_data: OneOrMany[Source] = []
    columns: dict[Name, Name] = {}  # renames: the name in the data to the name in this task
    fields: Names = []  # the input columns
    label: Name = "label"  # the column of gold labels
    labels: OneOrMany[Label] = Field(default=[], max_length=MAX_ANSWERS)
    # The data's id for each of `labels`. By default they count from 0.
    label_ids: Names = Field(default=[], alias="numbers")
    conversation_column: Name | None = Field(default=None, alias="turns")
    values: list[float] | None = None  # in a regression task, the value of each of `labels`
    # How a free-form reply is graded.
    answer_format: AnswerFormat | None = Field(default=None, alias="answers")
    max_tokens: int | None = Field(default=None, gt=0)
    choices: Expression = None
    group_by: Expression = None
    unit_by: Expression = None
    # How a label identifies the correct choice.
    label_is: Literal["text", "letter", "position", "scores"] | None = None
    categories: Names = []
    # For an adversarial task, the task that it perturbs.
    clean_task: str | None = Field(default=None, alias="attacks")
    metrics: OneOrMany[Metric] = Field(default=["accuracy"], min_length=1)
    templates: dict[str, Template] = {}
    fewshot_examples: InlineRows = Field(default=InlineRows(), alias="worked_examples")

    @property
    def label_keys(self) -> list[str]:
        """The normalized `labels`."""
        return list(map(normalize_name, self.labels))

    @property
    def display_name(self) -> str:
        """The user's file, or the name of a built-in task, for error messages."""
        return self.file_name or self.name

    @property
    def is_bare_data(self) -> bool:
        """Whether it is a user's data file or table, without a task file."""
        return bool(self.file_name) and not str(self.file_name).lower().endswith(TASK_FILE_SUFFIXES)

    @property
    def has_answer_type(self) -> bool:
        """Whether it is known to have classes, per-row choices or free-form answers."""
        return bool(self.labels or self.choices or self.answer_format)

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        """Raise ValueError, starting with the key at fault, if two keys conflict.

        A single key can be invalid too, as are `data` sources without distinct `part` names.
        """
        self._validate_labels()
        self._validate_metrics()
        if self.unit_by and not self.group_by:
            raise ValueError("unit_by: Add `group_by`, so that a sample never splits a unit")
        if len({source.part for source in self.data}) < len(self.data):
            raise ValueError("data: Give each of several sources a distinct `part`")
        for template_name, template in self.templates.items():
            for answers in template.answers:
                self._validate_answers(answers, f"templates.{template_name}.answers")
        return self

    def _validate_labels(self) -> None:
        """Raise ValueError if the keys that define the answer type conflict.

        `labels`, `choices` and `answers` are mutually exclusive, and `answers` allows only the
        default metric. Any `labels` must be two or more and distinct, and match `numbers` and
        `values` in count.
        """
        if self.answer_format and (self.labels or self.choices or self.metrics != ["accuracy"]):
            raise ValueError("answers: Remove `labels`, `choices` and `metrics`, or else `answers`")
        if self.choices and (self.labels or self.values):
            raise ValueError("choices: Remove `labels` and `values`, or else `choices`")
        if len(self.labels) == 1 or len(set(self.label_keys)) < len(self.labels):
            raise ValueError("labels: List two or more distinct labels")
        if self.label_ids and len(set(self.label_ids)) != len(self.labels):
            raise ValueError("numbers: Give each of `labels` a distinct number, in the same order")
        if self.values is not None and len(self.values) != len(self.labels):
            raise ValueError("values: Give one number for each of `labels`")

    def _validate_metrics(self) -> None:
        """Raise unless every metric is defined for this kind of task."""
        if self.values:
            allowed = _REGRESSION_METRICS
        elif self.choices:
            allowed = _MULTIPLE_CHOICE_METRICS
        else:
            allowed = _CLASSIFICATION_METRICS
        if not allowed.issuperset(self.metrics):
            raise ValueError(f"metrics: For this kind of task, use {', '.join(sorted(allowed))}")
        if "f1" in self.metrics and len(self.labels) != 2:
            raise ValueError(
                "metrics: f1 needs two `labels`, the positive one last. Or use macro_f1"
            )
        if "parity" in self.metrics and not self.unit_by:
            raise ValueError("metrics: parity needs `unit_by`, to define which rows are compared")

    def _validate_answers(self, answers: dict[str, str], key: str) -> None:
        """Raise unless `answers`, at task-file key `key`, has a distinct text for every label.

        Empty `answers` are valid, and so are any keys while `labels` is empty.
        """
        if answers and self.labels and set(answers) != set(self.label_keys):
            raise ValueError(f"{key}: Give one answer for each of {', '.join(self.labels)}")
        texts = [text.strip() for text in answers.values()]
        if "" in texts or len(set(texts)) < len(texts):
            raise ValueError(f"{key}: Give each label a distinct, non-empty text")
