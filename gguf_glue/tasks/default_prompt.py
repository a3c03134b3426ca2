"""Generate the prompt templates for a task that defines none."""

import json

from gguf_glue.common.answer_extraction import extract_json
from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.table import Table
from gguf_glue.tasks.gold_labels import read_gold_answers
from gguf_glue.tasks.row_templates import escape_literal, format_column_expression
from gguf_glue.tasks.schema import Task, Template

_FIELD_FORMATS = "{}: {}\n", "### {}\n{}\n\n", '{} = "{}"\n'  # of a field's title and its value
_CLASSIFICATION_QUESTIONS = "Label?", "Which label fits best?", "What is the category?"
_CLASSIFICATION_INSTRUCTIONS = [
    "Label the example. Answer with exactly one of: {}.",
    "Classify the following. Reply with one of these and nothing else: {}.",
    "You are a careful classifier. The possible labels are {}. Give the label alone.",
    "Which of these categories does it belong to: {}? Just name the category.",
    "Read the input and pick the best label from this list: {}. No explanation.",
    "Task: classification\nLabels: {}\nOutput: one label",
]
_CHOICE_FORMATS_AND_QUESTIONS = (
    ("{{ letters[loop.index0] }}. {{ choice }}", "Which is right?"),
    ("({{ letters[loop.index0] }}) {{ choice }}", "Which letter is the best answer?"),
    ("{{ letters[loop.index0] }}: {{ choice }}", "What is the letter of the correct option?"),
)
_CHOICE_INSTRUCTIONS = [
    "Choose the right answer. Reply with its letter alone.",
    "This is a multiple-choice question. Give only the letter of the correct option.",
    "Pick the best option, and answer with one letter. No explanation.",
]
_FREE_FORM_INSTRUCTIONS = {
    "number": [
        'Solve this step by step. End with "The answer is" and the number.',
        "Work it out, and then state the final answer as a number.",
        "Think briefly, and put the final number in \\boxed{}.",
    ],
    "text": [
        "Give the answer alone, with no explanation.",
        "Answer as briefly as you can. Do not write a whole sentence.",
        "Reply with just the answer, and nothing else.",
    ],
    "json": [
        "Reply with JSON alone.",
        "Give the result as JSON, with no explanation.",
        "Your whole reply must be valid JSON.",
    ],
}
_MAX_JSON_KEYS = 30  # more keys than this are data, and not a schema


def build_default_templates(task: Task, table: Table) -> dict[str, Template]:
    """Return the "default" template and, if there are several fields, "partial-input".

    "partial-input" masks the first field. A task of conversations has only "default".
    """
    if task.conversation_column:  # the conversation is the entire prompt
        expression = format_column_expression(task.conversation_column)
        return {"default": Template(example=[f"{{{{ {expression} }}}}"])}
    field_layouts = _build_field_layouts(task, table)
    if task.answer_format:
        template = _build_free_form_template(task, table, field_layouts)
    elif task.choices:
        template = _build_multiple_choice_template(field_layouts)
    else:
        template = _build_classification_template(task.labels, field_layouts)
    templates = {"default": template}
    if len(task.fields) > 1:
        templates["partial-input"] = template.model_copy(update={"hide": task.fields[:1]})
    return templates


def _build_field_layouts(task: Task, table: Table) -> list[str]:
    """Return, for each of _FIELD_FORMATS, Jinja that shows every field under a title.

    The title is the column's name, or "Text" if `table` has no name for that column.
    """
    titles, values = [], []
    for position, field in enumerate(task.fields, 1):
        title = field
        if field in table.unnamed_columns:
            title = f"text {position}" if len(task.fields) > 1 else "text"
        titles.append(escape_literal(title.replace("_", " ").capitalize()))
        values.append(f"{{{{ {format_column_expression(field)} | trim }}}}")
    return ["".join(map(field_format.format, titles, values)) for field_format in _FIELD_FORMATS]


def _build_free_form_template(task: Task, table: Table, field_layouts: list[str]) -> Template:
    """Return a template that requests a reply in `task.answer_format`.

    Each of `field_layouts` is an example layout. For JSON, the instructions also list the keys of
    the gold objects in `table`.
    """
    assert task.answer_format
    suffix = _format_json_keys_instruction(task, table) if task.answer_format == "json" else ""
    return Template(
        instruction=[text + suffix for text in _FREE_FORM_INSTRUCTIONS[task.answer_format]],
        example=[layout.rstrip() for layout in field_layouts],
    )


def _build_multiple_choice_template(field_layouts: list[str]) -> Template:
    """Return a template that lists the row's choices by letter, and expects a letter."""
    layouts = zip(field_layouts, _CHOICE_FORMATS_AND_QUESTIONS, strict=True)
    examples = [
        f"{fields}{{% for choice in choices %}}{choice_format}\n{{% endfor %}}{question}"
        for fields, (choice_format, question) in layouts
    ]
    return Template(instruction=_CHOICE_INSTRUCTIONS, example=examples, answer="{{ letter }}")


def _build_classification_template(labels: list[str], field_layouts: list[str]) -> Template:
    """Return a template that lists `labels` in its instruction, and expects one of them.

    If all labels are lower-case, their capitalized forms are a second answer set.
    """
    answer_sets = [{normalize_name(label): label for label in labels}]
    # A model can score far higher with capitalized answers, so lower-case labels get both forms.
    # Labels that already have capitals are spelled that way on purpose.
    capitalized = {normalize_name(label): label.capitalize() for label in labels}
    if all(label == label.lower() for label in labels) and capitalized != answer_sets[0]:
        answer_sets.append(capitalized)
    answer_list = '{{ answers.values() | join(", ") }}'
    layouts = zip(field_layouts, _CLASSIFICATION_QUESTIONS, strict=True)
    return Template(
        instruction=[text.format(answer_list) for text in _CLASSIFICATION_INSTRUCTIONS],
        example=[fields + question for fields, question in layouts],
        answers=answer_sets,
    )


def _format_json_keys_instruction(task: Task, table: Table) -> str:
    """Return a Jinja-escaped sentence that lists the keys of the gold JSON objects.

    A model cannot infer the keys otherwise. Return "" if there are no keys, or more than
    _MAX_JSON_KEYS.
    """
    gold_answers = read_gold_answers(task, table)
    values = (json.loads(str(extract_json(answers[0]))) for answers in gold_answers)
    keys = sorted({key for value in values if isinstance(value, dict) for key in value})
    if not 0 < len(keys) <= _MAX_JSON_KEYS:
        return ""
    key_list = ", ".join(json.dumps(key, ensure_ascii=False) for key in keys)
    return escape_literal(f" Use an object with the keys {key_list}.")
