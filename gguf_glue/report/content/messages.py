"""Messages that describe how the numbers were measured: the data, the prompts and the hardware."""

from gguf_glue.analysis.summary import Comparison, RunScores, Summary
from gguf_glue.common.formatting import describe_placement, format_bytes, join_with_and
from gguf_glue.defaults import CLASSIFIER_PROMPT
from gguf_glue.records.suites import SUITES

CONTAMINATION_NOTE = (
    "A model may have been trained on these benchmarks, which inflates its score but affects a "
    "paired difference far less."
)
PARTIAL_INPUT_PROMPT = "partial-input"

_MAX_TASKS_IN_SCOPE = 9  # more are given as a count
_REGRESSION_METRICS = frozenset({"pearson", "spearman"})


def describe_task_scope(run: RunScores) -> str:
    """Describe the tasks, splits and prompts of `run`, and state that its score is not official."""
    split_names = dict.fromkeys(
        "validation" if split.source.split.startswith("validation") else split.source.split
        for task in run.tasks.values()
        for split in task.splits
    )
    coverage = "A sample" if run.sampled else f"All {run.examples:,} examples"
    if any(SUITES[suite].title for suite in run.suites):
        disclaimer = "These are not leaderboard scores."
    else:
        disclaimer = "This is no benchmark's overall score."
    return (
        f"{coverage} of {format_task_list(run, _MAX_TASKS_IN_SCOPE)} "
        f"(split: {join_with_and(list(split_names))}). {describe_evaluation(run)} {disclaimer}"
    )


def format_task_list(run: RunScores, max_names: int) -> str:
    """Return the task names of `run`, or their count if there are more than `max_names`."""
    if len(run.tasks) > max_names:
        return f"{len(run.tasks)} tasks"
    return join_with_and(list(run.tasks))


def describe_evaluation(run: RunScores) -> str:
    """Describe the prompts of `run`, and how its data differs from the official splits."""
    return " ".join([*_describe_prompting(run), *_describe_data(run)])


def _describe_prompting(run: RunScores) -> list[str]:
    """Return sentences on the prompt template and variants of `run`, or on its classifier head.

    Caveats follow for the partial-input prompt and for generated answers.
    """
    prompt = run.prompt
    if prompt.name == CLASSIFIER_PROMPT:
        sentences = ["Scored through the classifier's own head, with no prompt."]
    else:
        sentences = [_describe_prompt_options(run), _describe_prompt_variants(run)]
    if prompt.name == PARTIAL_INPUT_PROMPT:
        sentences.append("Part of each example is hidden, so a lead over guessing is an artifact.")
    if generated_tasks := [name for name, task in run.tasks.items() if task.generated]:
        sentence = "Answers were generated"
        if len(generated_tasks) < len(run.tasks):
            sentence += f" on {join_with_and(generated_tasks)}"
        if prompt.reasoning_tokens:
            sentence += f" after up to {prompt.reasoning_tokens:,} tokens of reasoning"
        sentences.append(f"{sentence}, so there is nothing to calibrate.")
    return sentences


def _describe_prompt_options(run: RunScores) -> str:
    """Return a sentence with the prompt template's name and the --shots of `run`.

    It adds any --depth, and says whether there was a system prompt, without quoting it.
    """
    prompt = run.prompt
    shot_counts = {split.shots for task in run.tasks.values() for split in task.splits}
    qualifier = "up to " if len(shot_counts) > 1 else ""
    plural = "" if prompt.shots == 1 else "s"
    depth = f", depth {prompt.depth:,}" if prompt.depth else ""
    system = ", and a system prompt" if prompt.system else ""
    return (
        f"Prompt '{prompt.name}', {qualifier}{prompt.shots} worked example{plural}{depth}{system}."
    )


def _describe_prompt_variants(run: RunScores) -> str:
    """Return a sentence on whether the intervals cover the variance between prompt variants."""
    uncovered_tasks = [name for name, task in run.tasks.items() if not task.covers_wordings]
    if len(uncovered_tasks) == len(run.tasks):
        prompts = "this prompt" if run.prompt.wordings == 1 else "the few wordings that were asked"
        return f"Intervals are for {prompts} alone: another wording can give another result."
    exception = ""
    if uncovered_tasks:
        exception = f", except on {join_with_and(uncovered_tasks)}, where there are too few"
    variant_count = count_prompt_variants(run)
    return f"Asked in {variant_count:,} wordings, which the intervals cover{exception}."


def _describe_data(run: RunScores) -> list[str]:
    """Return sentences on model-labelled rows, unofficial row counts and sampling."""
    sentences = []
    if model_labelled_tasks := [name for name, task in run.tasks.items() if task.model_labelled]:
        subject = f"The rows of {join_with_and(model_labelled_tasks)}"
        if has_only_demo_tasks(run):
            subject = "The demo tasks"
        sentences.append(f"{subject} are a model-labelled sample. They are not GLUE.")
    sentences += [
        f"The data has {task.total_examples:,} rows for {name}, and the official split has "
        f"{task.official_examples:,}."
        for name, task in run.tasks.items()
        if task.official_examples not in (None, task.total_examples)
    ]
    if run.sampled:
        distinct_row_count = sum(
            min(split.examples, split.total_examples)
            for task in run.tasks.values()
            for split in task.splits
        )
        sentences.append(
            f"Scores marked ~ are estimates from a random sample (seed {run.prompt.seed}): "
            f"{distinct_row_count:,} of {run.total_examples:,} examples."
        )
    return sentences


def count_prompt_variants(run: RunScores) -> int:
    """Return the number of prompt variants in `run`, summed over its tasks."""
    return sum(task.wordings for task in run.tasks.values())


def has_only_demo_tasks(run: RunScores) -> bool:
    """Return whether every task of `run` belongs to the built-in demo suite."""
    return set(run.tasks) <= set(SUITES["demo"].tasks)


def describe_performance_conditions(runs: list[RunScores]) -> str:
    """Describe the context length and the devices at which memory and speed were measured."""
    memory = "weights"
    if any(run.footprint.context for run in runs):
        contexts = [f"{run.footprint.context:,} tokens" for run in runs]
        memory += f" and KV cache at {_join_run_values(runs, contexts)}"
    devices = [_describe_devices(run) for run in runs]
    return f"Memory is {memory}. Run on {_join_run_values(runs, devices)}."


def _join_run_values(runs: list[RunScores], values: list[str]) -> str:
    """Return the one value that all `runs` share, or else each value with its model's name."""
    if len(set(values)) == 1:
        return values[0]
    return "; ".join(f"{value} ({run.model.name})" for value, run in zip(values, runs, strict=True))


def _describe_devices(run: RunScores) -> str:
    """Describe the CPU threads or the GPU offload of `run`, with its peak GPU memory."""
    placement = describe_placement(run.settings, run.model)
    if not run.footprint.gpu_bytes:
        return placement
    return f"{placement} in {format_bytes(sum(run.footprint.gpu_bytes))}"


def describe_environments(runs: list[RunScores]) -> list[str]:
    """Return a line for each distinct combination of gguf-glue version, back end and computer."""
    lines = (f"{run.written_by}; {run.settings.backend}; {run.footprint.computer}." for run in runs)
    return list(dict.fromkeys(lines))


def describe_flips(candidate: RunScores, comparison: Comparison) -> str:
    """Return a sentence with the counts of answers that changed for the worse and for the better.

    It adds the calibrated flip rate if every task of `candidate` has log-probabilities.
    """
    flips = f"Flips: {comparison.losses:,} for the worse, {comparison.gains:,} for the better"
    if not _has_logprobs(candidate):
        return f"{flips}."
    return f"{flips}; {comparison.calibrated_flip_rate:.1%} once calibrated."


def _has_logprobs(run: RunScores) -> bool:
    """Return whether every task of `run` has log-probabilities, which calibration requires.

    Generated answers have none, and neither has the output of a classifier's regression head.
    """
    if any(task.generated for task in run.tasks.values()):
        return False
    metrics = {metric for task in run.tasks.values() for metric in task.splits[0].metrics}
    return run.model.kind != "classifier" or metrics.isdisjoint(_REGRESSION_METRICS)


def format_margin(summary: Summary) -> str:
    """Return the margin with its unit, as in "2 points"."""
    return f"{summary.margin:g} point{'' if summary.margin == 1 else 's'}"
