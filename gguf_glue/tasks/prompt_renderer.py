"""Render a task's rows and prompt variants under one of its templates."""

import random
from functools import cache
from itertools import product
from string import ascii_uppercase
from typing import Any, NamedTuple

from gguf_glue import defaults
from gguf_glue.data.limits import MAX_ANSWERS
from gguf_glue.data.table import Row, Table
from gguf_glue.errors import GlueError, UsageError, build_unknown_name_error
from gguf_glue.options import EvalOptions
from gguf_glue.records import FIELD_SEPARATOR, PromptSpec
from gguf_glue.tasks import registry
from gguf_glue.tasks.choice_labels import find_correct_choices
from gguf_glue.tasks.gold_labels import read_gold_answers, read_gold_values
from gguf_glue.tasks.row_templates import (
    compile_expression,
    compile_template,
    format_column_expression,
)
from gguf_glue.tasks.sampling import shuffle_items
from gguf_glue.tasks.schema import Task, Template

_MASK = "..."  # replaces the columns that a template hides
_LETTERS = [*ascii_uppercase, *map("".join, product(ascii_uppercase, repeat=2))][:MAX_ANSWERS]


def get_template(task: Task, options: EvalOptions) -> Template:
    """Return the template of `task` that --prompt names. Raise UsageError if there is none.

    The classifier prompt is generated: the bare fields, joined by FIELD_SEPARATOR. It raises for a
    task with choices, conversations or more than two fields.
    """
    name = options.get("prompt", defaults.PROMPT)
    if name == defaults.CLASSIFIER_PROMPT:
        if task.choices or task.conversation_column or len(task.fields) > 2:
            raise UsageError(
                f"A classifier reads one or two texts and has fixed labels, so it cannot run "
                f"{task.name}. Name the task that it was trained on."
            )
        example = FIELD_SEPARATOR.join(
            f"{{{{ {format_column_expression(field)} | replace('\\x1e', ' ') }}}}"
            for field in task.fields
        )
        return Template(example=[example], chat=False, cue="", zero_shot=True)
    if name not in task.templates:
        raise build_unknown_name_error(f"prompt for {task.name}", name, task.templates)
    return task.templates[name]


class PromptVariant(NamedTuple):
    spec: PromptSpec
    layout_index: int  # into the template's `example` alternatives


class PromptRenderer:
    """A task's compiled template, with the prompt options applied."""

    def __init__(self, task: Task, options: EvalOptions) -> None:
        """Compile and validate the template that `options` select, and build `first_variant`.

        Raise for an unknown --prompt, invalid Jinja, `answers` or `hide` that conflict with `task`,
        too large a --shots, or an invalid few-shot row.
        """
        self.task = task
        self.options = options
        self.template_name = options.get("prompt", defaults.PROMPT)
        self.template = get_template(task, options)
        self.uses_variants = self.template.has_variants and options.get("wordings", "all") == "all"

        location = f"{task.display_name}: templates.{self.template_name}"
        self._layouts = [
            compile_template(source, f"{location}.example") for source in self.template.example
        ]
        self._render_answer = compile_template(self.template.answer, f"{location}.answer")
        self._evaluate_choices = compile_expression(
            task.choices or "", f"{task.display_name}: choices"
        )
        self._validate_template(location)
        self._masked_cells = dict.fromkeys(self.template.hide, _MASK)
        labels_by_key = dict(zip(task.label_keys, task.labels, strict=True))
        self._answer_sets = [
            {key: answers.get(key, label) for key, label in labels_by_key.items()}
            for answers in self.template.answers
        ]
        self._instructions = self._render_instructions(f"{location}.instruction")

        self._fewshot_rows = [] if self.template.zero_shot else task.fewshot_examples.rows
        self._shot_count = self._resolve_shot_count()
        self._get_fewshot_examples = cache(self._render_fewshot_examples)
        self.first_variant = self._build_variant(
            instruction_index=0,
            layout_index=0,
            answer_set_index=0,
            fewshot_indices=list(range(self._shot_count)),
        )

    def draw_variant(self, seed: str) -> PromptVariant:
        """Return the random prompt variant that `seed` determines.

        It has one instruction, example layout and answer set, and --shots shuffled few-shot
        examples.
        """
        generator = random.Random(seed)
        instruction_index = int(generator.random() * len(self.template.instruction))
        layout_index = int(generator.random() * len(self.template.example))
        answer_set_index = int(generator.random() * len(self.template.answers))
        fewshot_order = shuffle_items(range(len(self._fewshot_rows)), generator)
        return self._build_variant(
            instruction_index, layout_index, answer_set_index, fewshot_order[: self._shot_count]
        )

    def render_example(self, row: Row, choices: tuple[str, ...], layout_index: int = 0) -> str:
        """Return the prompt text of `row` and its `choices`, with hidden columns masked."""
        variables = row | self._masked_cells
        if choices:
            variables |= {"choices": choices, "letters": _LETTERS}
        return self._layouts[layout_index](variables)

    def render_choice_answers(self, row: Row, choices: tuple[str, ...]) -> tuple[str, ...]:
        """Return the text that the model must produce to select each of the row's `choices`."""
        variables = row | self._masked_cells
        return tuple(
            self._render_answer(variables | {"choice": choice, "letter": letter})
            for choice, letter in zip(choices, _LETTERS, strict=False)
        )

    def read_choices(self, table: Table) -> list[tuple[str, ...]]:
        """Return each row's choices, which are empty unless the task is multiple-choice.

        Raise unless a multiple-choice row has from 1 to MAX_ANSWERS non-empty choices.
        """
        if not self.task.choices:
            return [()] * len(table.rows)
        choices_by_row = []
        for row_index, row in enumerate(table.rows):
            choices = _convert_to_choices(self._evaluate_choices(row))
            if "" in choices or not 1 <= len(choices) <= MAX_ANSWERS:
                raise GlueError(
                    f"{self.task.name}: choices: At {table.format_position(row_index)} of "
                    f"{table.origin}, this is not a list of up to {MAX_ANSWERS} non-empty texts. "
                    "Name a column of lists, a nested list as in choices.text, or columns as in "
                    "[a, b, c, d]."
                )
            choices_by_row.append(choices)
        return choices_by_row

    def read_row_choices(self, row: Row) -> tuple[str, ...]:
        """Return the choices of a single `row`, as `read_choices` would."""
        return self.read_choices(Table(self.task.name, [row]))[0]

    def _validate_template(self, location: str) -> None:
        """Raise if the template's `answers` or `hide` conflict with inferred labels or fields."""
        task = self.task
        if any(
            answers and set(answers) != set(task.label_keys) for answers in self.template.answers
        ):
            raise GlueError(
                f"{location}.answers: Give one answer for each of {', '.join(task.labels)}."
            )
        for column in self.template.hide:
            if column not in task.fields:
                raise GlueError(
                    f"{location}.hide: '{column}' is not one of {', '.join(task.fields)}."
                )

    def _render_instructions(self, location: str) -> list[list[str]]:
        """Return the instruction texts, indexed by [instruction][answer set].

        Instructions are rendered as Jinja only if the template has variants, and are otherwise
        literal text. Errors start with `location`.
        """
        if not self.template.has_variants:
            return [[text] for text in self.template.instruction]
        renderers = (compile_template(source, location) for source in self.template.instruction)
        return [
            [render({"answers": answers}) for answers in self._answer_sets] for render in renderers
        ]

    def _resolve_shot_count(self) -> int:
        """Return --shots, by default the few-shot row count. Raise if it exceeds that count."""
        available_count = len(self._fewshot_rows)
        shot_count = self.options.get("shots", available_count)
        if shot_count > available_count:
            raise UsageError(
                f"{self.task.name} has {available_count} worked examples under the prompt "
                f"'{self.template_name}'. "
                f"Use --shots {available_count}{' or fewer' if available_count else ''}."
            )
        return shot_count

    def _build_variant(
        self,
        instruction_index: int,
        layout_index: int,
        answer_set_index: int,
        fewshot_indices: list[int],
    ) -> PromptVariant:
        """Return the prompt variant with the instruction, layout and answer set at these indices.

        It shows the few-shot rows at `fewshot_indices`, in that order. Its spec also holds the
        options for scoring method, token limits, --depth and --system.
        """
        options = self.options
        if self.task.answer_format:
            method = defaults.FREE_METHOD
            max_tokens = options.get("max_tokens", self.task.max_tokens or defaults.MAX_TOKENS)
        else:
            method = options.get("method", defaults.METHOD)
            max_tokens = 0
        spec = PromptSpec(
            instruction=self._instructions[instruction_index][answer_set_index],
            fewshot_examples=tuple(
                self._get_fewshot_examples(layout_index, answer_set_index)[index]
                for index in fewshot_indices
            ),
            answers=tuple(self._answer_sets[answer_set_index].values()),
            uses_chat_template=self.template.chat,
            answer_prefix=self.template.answer_prefix,
            filler_tokens=options.get("depth", 0),
            filler=registry.load_filler_text() if options.get("depth") else "",
            method=method,
            max_tokens=max_tokens,
            reasoning_tokens=options.get("reasoning_tokens", 0),
            system_prompt=str(options.get("system", "")),
            has_conversations=bool(self.task.conversation_column),
        )
        return PromptVariant(spec, layout_index)

    def _render_fewshot_examples(
        self, layout_index: int, answer_set_index: int
    ) -> list[tuple[str, str]]:
        """Return (input text, gold answer) for every few-shot row.

        Of several correct answers, the first is used. A regression value gets the nearest label.
        """
        task = self.task
        table = Table(f"{task.name}: worked_examples", self._fewshot_rows)
        choices_by_row = self.read_choices(table)
        if task.answer_format:
            gold_answers = [answers[0] for answers in read_gold_answers(task, table)]
        elif task.choices:
            correct_by_row = find_correct_choices(task, table, choices_by_row)
            gold_answers = [
                self.render_choice_answers(row, choices)[correct[0]]
                for row, choices, correct in zip(
                    table.rows, choices_by_row, correct_by_row, strict=True
                )
            ]
        else:
            label_answers = list(self._answer_sets[answer_set_index].values())
            gold_answers = [
                label_answers[_find_nearest_label(task, gold)]
                for gold in read_gold_values(task, table)
            ]
        return [
            (self.render_example(row, choices, layout_index), answer)
            for row, choices, answer in zip(table.rows, choices_by_row, gold_answers, strict=True)
        ]


def _find_nearest_label(task: Task, gold: float) -> int:
    """Return the index of the label whose value, or else whose index, is nearest to `gold`."""
    values = task.values or range(len(task.labels))
    return min(range(len(values)), key=lambda index: abs(values[index] - gold))


def _convert_to_choices(value: Any) -> tuple[str, ...]:
    """Return the items of an evaluated `choices` expression as text, or () if it is no list.

    A dict gives its keys, unless it holds lists. None becomes "", and trailing "" are dropped.
    """
    # A dict of lists holds parallel columns, as in ARC. BIG-bench's dict of scores is valid.
    is_columnar = isinstance(value, dict) and any(isinstance(v, list) for v in value.values())
    if is_columnar or isinstance(value, str) or not hasattr(value, "__iter__"):
        return ()
    choices = ["" if choice is None else str(choice) for choice in value]
    while choices and not choices[-1]:  # a spreadsheet pads each row to the longest
        choices.pop()
    return tuple(choices)
