"""Build the eval set: the rendered examples that the tasks and options select."""

import hashlib
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from gguf_glue import defaults
from gguf_glue.common.digests import compute_digest
from gguf_glue.common.formatting import join_with_and
from gguf_glue.common.progress import Progress
from gguf_glue.common.scoring_version import get_version_id
from gguf_glue.data import limits
from gguf_glue.data.table import Row
from gguf_glue.errors import UsageError
from gguf_glue.options import EvalOptions, TableOptions, format_flag, is_text_only, split_names
from gguf_glue.records import (
    EvalSet,
    TaskSample,
    TaskSplit,
    get_stage_block_counts,
    parse_transcript,
)
from gguf_glue.tasks import registry, row_metadata, sampling
from gguf_glue.tasks.preview import collect_notes, format_preview
from gguf_glue.tasks.prompt_renderer import PromptRenderer, get_template
from gguf_glue.tasks.schema import Task
from gguf_glue.tasks.split_loading import LoadedSplit, load_task_data

_SILENT_PROGRESS = Progress()


class _ScheduledBlock(NamedTuple):
    """Parallel columns with one item per example."""

    variant_indices: list[int]
    row_indices: list[int]


def build_eval_set(
    options: EvalOptions, progress: Progress = _SILENT_PROGRESS, *, is_comparison: bool = False
) -> EvalSet:
    """Return a sample of each split of the tasks that `options` select, without any texts.

    It is empty if `options` select only texts. A suite's tasks that lack the --prompt are skipped
    and logged to `progress`. With `is_comparison` and no --limit, the set uses early stopping, and
    its samples extend to the last stage.
    """
    if is_text_only(options):
        return EvalSet(())
    tasks_option = options.get("tasks", defaults.SUITE)
    tasks = registry.resolve_tasks(tasks_option, options.get("prompt"))
    if "prompt" in options:
        task_names = {task.name for task in tasks}
        all_tasks = registry.resolve_tasks(tasks_option)
        if skipped_names := [task.name for task in all_tasks if task.name not in task_names]:
            progress.log_info(f"Leaving out {join_with_and(skipped_names)}: no such prompt")

    seed = options.get("seed", 0)
    early_stopping = is_comparison and "limit" not in options
    block_count = get_stage_block_counts(len(tasks))[-1] if early_stopping else None
    limit_option = options.get("limit", "all")
    limit = None if limit_option == "all" else limit_option
    samples = tuple(
        sample_split(renderer, split, seed, limit=limit, block_count=block_count)
        for renderer, split in load_splits(tasks, options, progress)
    )
    return EvalSet(samples, early_stopping=early_stopping)


def load_splits(
    tasks: list[Task],
    options: EvalOptions,
    progress: Progress = _SILENT_PROGRESS,
    *,
    is_test: bool = False,
) -> Iterator[tuple[PromptRenderer, LoadedSplit]]:
    """Yield (the task's renderer, a loaded split) for each split of each of `tasks`.

    Tasks are loaded one at a time, and previews and warnings are logged to `progress`. `is_test`
    selects their unlabelled `test_data`. Raise UsageError first if one of `options` applies to none
    of `tasks`.
    """
    _validate_options_for_tasks(tasks, options)
    for declared_task in tasks:
        task, splits = load_task_data(declared_task, options, is_test=is_test)
        if task.file_name and Path(task.file_name).stem != task.name:  # the stem was already in use
            path = task.data[0].file or task.file_name
            progress.log_info(f"The task for {path} is named {task.name}")
        if (
            task.categories
            and not is_test
            and set(task.categories).isdisjoint(splits[0].table.columns)
        ):
            progress.log_info(f"{task.name} has categories only in its complete original file")
        renderer = PromptRenderer(task, options)
        if task.file_name:
            progress.log_info(format_preview(renderer, splits), once=True)
        for note in collect_notes(renderer, splits):
            progress.warn(note)
        for split in splits:
            yield renderer, split


def _validate_options_for_tasks(tasks: list[Task], options: EvalOptions) -> None:
    """Raise for an option that applies to none of `tasks`, before any data is downloaded.

    Also raise if a task that defines templates lacks the one that --prompt names.
    """
    has_user_task = any(task.file_name for task in tasks)
    for name in TableOptions.__annotations__:
        if name in options and not has_user_task:
            raise UsageError(
                f"{format_flag(name)} applies only to your own data. Pass that as --tasks FILE."
            )
    has_free_form_task = "answers" in options or any(task.answer_format for task in tasks)
    if "max_tokens" in options and not has_free_form_task:
        raise UsageError(
            "--max-tokens applies only to free-form replies. Add --answers, or --tasks gsm8k."
        )
    for task in tasks:
        if task.templates:
            get_template(task, options)  # raises for an unknown --prompt


def sample_split(
    renderer: PromptRenderer,
    split: LoadedSplit,
    seed: int,
    *,
    limit: int | None = None,
    block_count: int | None = None,
) -> TaskSample:
    """Return a rendered sample of `split`, with its order and prompt variants drawn from `seed`.

    With `block_count`, it is the schedule's first `block_count` blocks, in which rows can recur
    under other variants, and `limit` is ignored. Otherwise it has each row once, up to `limit`.
    Raise for an invalid label or an example beyond MAX_CHARACTERS.
    """
    task, table = renderer.task, split.table
    rows = table.rows
    # A user's task is named after its file, and renaming the file must not change the sample.
    split_key = (split.source.part or "") if task.file_name else split.name
    split_seed = f"{seed} {split_key}"
    group_keys = row_metadata.compute_group_keys(task, rows)
    schedule = _iter_scheduled_blocks(renderer, group_keys, split_seed)
    if block_count:
        blocks = list(islice(schedule, block_count))
    else:
        blocks = _take_until_example_count(schedule, min(limit or len(rows), len(rows)))
    variant_indices = tuple(chain.from_iterable(block.variant_indices for block in blocks))
    row_indices = tuple(chain.from_iterable(block.row_indices for block in blocks))
    variants = [renderer.first_variant]
    if renderer.uses_variants:
        variant_count = variant_indices[-1] + 1
        variants = [
            renderer.draw_variant(f"{split_seed} wording {i}") for i in range(variant_count)
        ]

    targets = row_metadata.read_targets(renderer, split)
    metadata = row_metadata.build_example_metadata(renderer, rows, targets, group_keys, row_indices)

    @cache
    def render_row(row_index: int, layout_index: int) -> str:
        """Return the row's example text in one layout. Raise if it exceeds the length limit."""
        text = renderer.render_example(rows[row_index], targets.choices[row_index], layout_index)
        if len(text) > limits.MAX_CHARACTERS:
            position = table.format_position(row_index)
            raise limits.build_length_error(f"The example at {position} of {table.origin}")
        return text

    texts = tuple(
        render_row(row_index, variants[variant_index].layout_index)
        for variant_index, row_index in zip(variant_indices, row_indices, strict=True)
    )
    # Duplicate rows are not independent observations, so without `group_by` they form a group.
    group_ids = sampling.assign_group_ids(
        group_keys[index] if task.group_by else (render_row(index, 0), targets.choices[index])
        for index in row_indices
    )
    row_ids: tuple[int | str | None, ...] = ()
    if split.id_column:
        row_ids = tuple(_convert_row_id(rows[index].get(split.id_column)) for index in row_indices)
    sample = TaskSample(
        split=_build_task_split(renderer, split, seed, targets.choices),
        limit=None,
        block_sizes=tuple(len(block.row_indices) for block in blocks),
        prompts=tuple(variant.spec for variant in variants),
        variant_indices=variant_indices,
        row_indices=row_indices,
        group_ids=group_ids,
        gold=tuple(targets.gold[index] for index in row_indices),
        inputs=tuple(map(parse_transcript, texts)) if task.conversation_column else texts,
        metadata=metadata,
        row_ids=row_ids,
    )
    return sample if block_count else sample.apply_limit(limit)


def _iter_scheduled_blocks(
    renderer: PromptRenderer, group_keys: list[Hashable], seed: str
) -> Iterator[_ScheduledBlock]:
    """Yield the variant indices and row indices of each block, in an order drawn from `seed`.

    Rows with equal `group_keys` stay together. With prompt variants, the sequence is infinite and
    rows recur. Otherwise each row occurs once, with the variant index 0.
    """
    groups = sampling.group_rows(group_keys)
    if not renderer.uses_variants:
        for row_indices in sampling.schedule_single_variant_blocks(groups, seed):
            yield _ScheduledBlock([0] * len(row_indices), row_indices)
        return
    variant_index = 0
    split_count = len(renderer.task.data)
    for rows_by_variant in sampling.schedule_multi_variant_blocks(groups, seed, split_count):
        block = _ScheduledBlock([], [])
        for row_indices in rows_by_variant:
            block.variant_indices.extend([variant_index] * len(row_indices))
            block.row_indices.extend(row_indices)
            variant_index += 1
        yield block


def _take_until_example_count(
    schedule: Iterable[_ScheduledBlock], min_example_count: int
) -> list[_ScheduledBlock]:
    """Return the fewest leading blocks that hold at least `min_example_count` examples."""
    blocks = []
    example_count = 0
    for block in schedule:
        blocks.append(block)
        example_count += len(block.row_indices)
        if example_count >= min_example_count:
            break
    return blocks


def _build_task_split(
    renderer: PromptRenderer, split: LoadedSplit, seed: int, choices_by_row: list[tuple[str, ...]]
) -> TaskSplit:
    """Return the record that describes the entire split, independent of the sample size."""
    task, rows = renderer.task, split.table.rows
    content_digest, longest_index = _hash_rows_and_find_longest(task, rows)
    longest_example = renderer.render_example(rows[longest_index], choices_by_row[longest_index])
    return TaskSplit(
        task_name=task.name,
        name=split.name,
        origin=split.source.origin,
        is_model_labelled=split.source.labelled_by == "model",
        row_count=len(rows),
        seed=seed,
        template_name=renderer.template_name,
        template_version=renderer.template.version,
        prompt=renderer.first_variant.spec,
        labels=tuple(task.labels),
        label_values=tuple(task.values) if task.values else None,
        metrics=tuple(task.metrics),
        official_row_count=split.source.official_row_count,
        is_labelled=split.is_labelled,
        clean_task=task.clean_task,
        has_prompt_variants=renderer.uses_variants,
        answer_format=task.answer_format or "",
        file_name=task.file_name,
        title=task.title,
        column_options=_get_column_options(renderer.options) if task.file_name else {},
        content_digest=content_digest,
        max_example_bytes=len(longest_example.encode()),
    )


def _hash_rows_and_find_longest(task: Task, rows: list[Row]) -> tuple[str, int]:
    """Return a digest of the task's definition and `rows`, and the index of the longest row.

    Both come from one pass, because serializing every row is slow.
    """
    definition = task.dump_keys(exclude={"data", "test_data"})
    sha256 = hashlib.sha256(compute_digest(definition, get_version_id("datasets")).encode())
    row_lengths = []
    for row in rows:
        serialized_row = repr(row).encode()
        sha256.update(serialized_row)
        row_lengths.append(len(serialized_row))
    return sha256.hexdigest(), row_lengths.index(max(row_lengths))


def _get_column_options(options: EvalOptions) -> dict[str, str]:
    """Return the values of --label, --answers and --columns that are set, as text."""
    values = {name: str(value) for name, value in options.items() if name in ("label", "answers")}
    if columns := options.get("columns"):
        values["columns"] = ",".join(split_names(columns))
    return values


def _convert_row_id(cell: object) -> int | str | None:
    """Return `cell` unchanged if it is an int, a str or None, and otherwise as a str."""
    return cell if isinstance(cell, int | str | None) else str(cell)
