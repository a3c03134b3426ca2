"""Complete a task's label, fields, classes and templates from the options and from its data."""

import re
import shlex
from typing import Any

from gguf_glue.common.formatting import truncate_text
from gguf_glue.data import conversations
from gguf_glue.data.class_labels import ClassCounts, SplitLabels, read_class_names
from gguf_glue.data.column_profiles import find_id_column, profile_columns, resolve_column
from gguf_glue.data.input_columns import ColumnSelection, select_input_columns
from gguf_glue.data.label_column import (
    find_class_name_column,
    find_label_candidates,
    is_named_like_label,
)
from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.table import Table
from gguf_glue.errors import AmbiguityError, GlueError, UsageError
from gguf_glue.options import EvalOptions, split_names
from gguf_glue.tasks import suggestions
from gguf_glue.tasks.default_prompt import build_default_templates
from gguf_glue.tasks.gold_labels import read_labels
from gguf_glue.tasks.schema import Task, format_column_lookup

_MAX_SUGGESTED_COLUMNS = 20
_MIN_DISTINCT_FREE_FORM_REPLIES = 10
_MAX_CLASS_ID_CHARACTERS = 40
_CHOICE_COLUMN_NAMES = ("choices", "options")


class SchemaResolver:
    """Infers what `task` omits from `table`, its first split, or raises with suggested options.

    Call `resolve_label`, convert any conversations to transcripts, and then `resolve_remaining`.
    With `is_draft`, the user will review the result as a task file, so ambiguity is accepted.
    """

    def __init__(self, task: Task, table: Table, options: EvalOptions, *, is_draft: bool) -> None:
        """Profile the columns of `table`, and find its id column."""
        self._task = task
        self._table = table
        self._options = options
        self._is_draft = is_draft
        self._profiles = profile_columns(table)
        self.id_column = find_id_column(self._profiles)
        self.excluded_columns: dict[str, str] = {}  # column name to reason
        self.label_remark = ""  # how the label column or the class names were inferred

    def resolve_label(self) -> Task:
        """Return the task with its label column, conversation column and column options set.

        A built-in task is returned unchanged. Raise if the label column is missing or ambiguous, or
        if --columns names it.
        """
        if not self._task.file_name:  # a built-in task
            return self._task
        had_fields = bool(self._task.fields)
        self._apply_options()
        self._infer_label_column()
        task = self._task
        if task.label in task.fields and not (had_fields or task.conversation_column):
            raise UsageError(f"--columns names '{task.label}', which is the label. Remove it.")
        return task

    def resolve_remaining(self, tables: list[Table]) -> Task:
        """Return the task with its classes, fields and templates set. `tables` are all splits."""
        if not self._task.has_answer_type:
            self._infer_classes(tables)
        if not self._task.fields:
            self._infer_fields()
        if not self._task.templates:
            self._update_task(templates=build_default_templates(self._task, tables[0]))
        return self._task

    def _update_task(self, **changes: Any) -> None:
        """Replace the task with a copy that has these attribute values, without validation."""
        self._task = self._task.model_copy(update=changes)

    def _apply_options(self) -> None:
        """Apply --answers, --label and --columns, except where the task file sets the key."""
        task, options = self._task, self._options
        if "answers" in options and not task.has_answer_type:
            self._update_task(answer_format=options["answers"])
        if "label" in options and "label" not in task.model_fields_set:
            self._update_task(label=resolve_column(self._table, options["label"], "--label"))
        if "columns" in options and not task.fields:
            names = split_names(options["columns"])
            if not names:
                raise UsageError("--columns names nothing. Give the columns to show the model.")
            fields = (resolve_column(self._table, name, "--columns") for name in names)
            self._update_task(fields=list(dict.fromkeys(fields)))

    def _infer_label_column(self) -> None:
        """Set the label column if there is none, and detect a column of conversations.

        That column becomes the only field and, unless the label is explicit, its last reply may
        become the label. Raise if the label is ambiguous, or if no column can hold it.
        """
        task = self._task
        is_label_explicit = "label" in task.model_fields_set
        has_label = is_label_explicit or task.label in self._table.columns
        conversation_column = task.conversation_column
        if not conversation_column and not task.templates:
            conversation_column = conversations.find_conversation_column(self._table)
            # With explicit fields, a conversation is ordinary text, unless it is the only field
            # and there is no other label.
            if task.fields and (has_label or task.fields != [conversation_column]):
                conversation_column = None
        if conversation_column:
            label = task.label
            if not is_label_explicit:
                label = conversations.choose_label_column(self._table, conversation_column)
            self._update_task(
                conversation_column=conversation_column,
                fields=[conversation_column],
                label=conversations.LAST_REPLY_COLUMN if label == conversation_column else label,
            )
        elif not has_label:
            self._update_task(label=self._find_only_label_candidate())
            self.label_remark = "the only column that can be"

    def _find_only_label_candidate(self) -> str:
        """Return the one column that can be the label. Raise if there are none or several."""
        origin = self._table.origin
        is_free_form = bool(self._task.answer_format)
        profiles = {name: p for name, p in self._profiles.items() if name not in self._task.fields}
        candidates = find_label_candidates(profiles, free_form=is_free_form)
        if len(candidates) == 1:
            return candidates[0]
        problem = f"{origin} has no 'label' column"
        if candidates:
            problem += ", and several that could hold the gold labels"
        else:
            candidates = [name for name in reversed(profiles) if not profiles[name].is_id]
            if not is_free_form:
                problem += ", and none with repeated values. For free-form answers, use --answers"
        if not candidates:
            raise GlueError(f"{origin} has no column of gold labels. Add one, named 'label'.")
        raise AmbiguityError(
            f"{problem}. Add the options for the correct column:",
            self._format_label_options(candidates[:_MAX_SUGGESTED_COLUMNS]),
        )

    def _format_label_options(self, label_columns: list[str]) -> dict[str, str]:
        """Return a dict from the options that select each of `label_columns` to its sample values.

        The options are --label, plus --columns if the input columns would then be ambiguous.
        """
        values_by_options = {}
        for column in label_columns:
            options = f"--label {shlex.quote(column)}"
            selection = self._select_inputs(column)
            if selection.ambiguous and selection.inputs and not self._task.fields:
                options += f" {self._format_text_columns_option(selection.inputs)}"
            values_by_options[options] = suggestions.format_sample_values(self._table, column)
        return values_by_options

    def _format_text_columns_option(self, columns: list[str]) -> str:
        """Return --columns for the free-text `columns`, or for all if none is free text."""
        text_columns = [name for name in columns if not self._profiles[name].is_categorical]
        return suggestions.format_columns_option(self._table, text_columns or columns)

    def _select_inputs(self, label_column: str) -> ColumnSelection:
        """Return which columns are inputs, excluded or ambiguous if `label_column` is the label.

        The task's choice and category columns are skipped.
        """
        task, table = self._task, self._table
        choice_columns = [
            c for c in table.columns if format_column_lookup(c) in (task.choices or "")
        ]
        reserved_columns = normalize_name(task.choices), *choice_columns, *task.categories
        return select_input_columns(
            table,
            self._profiles,
            label_column,
            reserved_columns,
            free_form=bool(task.answer_format),
        )

    def _infer_fields(self) -> None:
        """Set the task's `fields` to the inferred input columns, and set `excluded_columns`.

        Raise AmbiguityError if a column's role is ambiguous, unless the task already has templates
        or is a draft with at least one unambiguous input. In those two cases, ambiguous columns
        become fields only if there is no other input. Raise GlueError if no column can be an input.
        """
        task = self._task
        selection = self._select_inputs(task.label)
        if not selection.inputs and not selection.ambiguous:
            raise GlueError(
                f"{self._table.origin} has no column of text beside '{task.label}'. Add one."
            )
        can_omit_ambiguous = self._is_draft and selection.inputs
        if selection.ambiguous and not (task.templates or can_omit_ambiguous):
            raise self._build_ambiguous_inputs_error(selection)
        self.excluded_columns = selection.excluded
        self._update_task(fields=selection.inputs or list(selection.ambiguous))

    def _build_ambiguous_inputs_error(self, selection: ColumnSelection) -> AmbiguityError:
        """Return the error that suggests --columns without and with the ambiguous columns."""
        table = self._table
        choices = {}
        if selection.inputs:
            choices[self._format_text_columns_option(selection.inputs)] = "to show only the text"
        all_columns = [
            c for c in table.columns if c in selection.inputs or c in selection.ambiguous
        ]
        choices[suggestions.format_columns_option(table, all_columns)] = "to show all"
        reasons = "; ".join(f"'{name}' ({reason})" for name, reason in selection.ambiguous.items())
        return AmbiguityError(
            f"In {table.origin}, it is not clear whether the model should see {reasons}. "
            "Add one of:",
            choices,
        )

    def _infer_classes(self, tables: list[Table]) -> None:
        """Set `labels` from all splits, or `choices` if the labels index a column of choices.

        Merged spellings add warnings to the first table's notes, and numeric classes are named if
        possible. Raise if the labels are not valid classes or, except in a draft, if one is
        suspect.
        """
        task = self._task
        classes = ClassCounts(task.label, [SplitLabels(t, read_labels(task, t)) for t in tables])
        class_count = len(classes.counts)
        are_mostly_distinct = (
            class_count >= _MIN_DISTINCT_FREE_FORM_REPLIES and class_count > classes.row_count / 2
        )
        if task.conversation_column and are_mostly_distinct:
            raise GlueError(
                f"The last replies in {self._table.origin} mostly differ, so they are not classes. "
                "To grade them, add --answers number, text or json. To measure KL on them, pass "
                "the file to --text instead of --tasks."
            )
        choice_column = self._find_choice_column()
        if (
            choice_column
            and classes.has_numeric_labels
            and not (task.templates or task.conversation_column)
        ):
            fields = [field for field in task.fields if field != choice_column]
            self._update_task(choices=choice_column, fields=fields)
            return
        classes.require_single_label_classes()
        tables[0].notes.extend(classes.format_spelling_notes())
        self._update_task(labels=classes.get_class_names())
        if not self._is_draft:
            classes.reject_suspect_labels(self._format_edit_hint("keep it under `labels` there"))
        if classes.has_numeric_labels:
            self._resolve_class_names(self._task.labels)

    def _find_choice_column(self) -> str | None:
        """Return a column of lists that is named like multiple-choice options, or None."""
        for name in _CHOICE_COLUMN_NAMES:
            if name in self._profiles and self._profiles[name].is_list:
                return name
        return None

    def _resolve_class_names(self, class_ids: list[str]) -> None:
        """Name the numeric classes `class_ids` from another column, if one holds their names.

        This sets `labels`, `label_ids` and `label_remark`. Without such a column, a draft sets only
        `label_ids`, and any other task raises unless it has templates or conversations, or --system
        mentions every id.
        """
        task, table = self._task, self._table
        name_column = find_class_name_column(self._profiles, task.label)
        if name_column and is_named_like_label(name_column, task.label):
            names = read_class_names(table, task.label, name_column)
            are_names_distinct = len(set(map(normalize_name, names.values()))) == len(names)
            if are_names_distinct and names.keys() >= set(class_ids):
                self._update_task(labels=[names[key] for key in class_ids], label_ids=class_ids)
                self.label_remark = f"with the words of '{name_column}'"
                return
        if self._is_draft:
            self._update_task(label_ids=class_ids)
            return
        system_prompt_numbers = set(re.findall(r"-?\d+", str(self._options.get("system", ""))))
        if (
            system_prompt_numbers.issuperset(class_ids)
            or task.templates
            or task.conversation_column
        ):
            return
        id_list = truncate_text(", ".join(class_ids), _MAX_CLASS_ID_CHARACTERS)
        hint = self._format_edit_hint("replace each number under `labels` with its name")
        problem = (
            f"The labels of {table.origin} are bare numbers ({id_list}), which mean nothing to a "
            f"model. To name them, {hint}. If they are ratings, keep the numbers in that file. "
            "If they are answers to arithmetic problems, add --answers number."
        )
        if name_column:
            raise AmbiguityError(
                f"{problem} Or, if these are their names, add:",
                self._format_label_options([name_column]),
            )
        raise GlueError(problem)

    def _format_edit_hint(self, edit: str) -> str:
        """Return a clause that says how to get a task file, in which to make `edit`."""
        return suggestions.format_task_file_hint(
            self._task, self._table, edit, include_columns="columns" in self._options
        )
