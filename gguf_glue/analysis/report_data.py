"""The entry points of the analysis, and all the data that a report can show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gguf_glue.analysis.comparison import summarize_comparison
from gguf_glue.analysis.divergence import build_paired_texts
from gguf_glue.analysis.error_analysis import ErrorAnalysis, analyze_errors
from gguf_glue.analysis.examples import ExampleList, select_notable_examples
from gguf_glue.analysis.high_kl_spans import HighKlSpan, find_high_kl_spans
from gguf_glue.analysis.predictions import (
    RunPredictions,
    compute_predictions,
    intersect_predictions,
)
from gguf_glue.analysis.run_scores import score_run
from gguf_glue.analysis.summary import Summary
from gguf_glue.records import DecisionCriteria, Run

# These bound the size of an HTML report on many models and tasks.
_MAX_EXAMPLES_PER_LIST = 50
_MAX_TOTAL_EXAMPLES = 1500


@dataclass(frozen=True)
class ReportData:
    """A summary, and the details that are computed only when a report format first reads them."""

    summary: Summary
    runs: list[RunPredictions]  # restricted to the examples that the summary counts
    failed_models: Sequence[str] = ()

    @cached_property
    def error_analysis(self) -> ErrorAnalysis:
        """The confusion matrices and quartile error rates, on the examples that all runs have."""
        return analyze_errors(intersect_predictions(*self.runs))

    @cached_property
    def examples(self) -> list[ExampleList]:
        """The flips for each candidate and task or, for a single model, its errors on each task.

        Losses come first. A list has at most 50 examples, and fewer if the total would exceed
        1,500.
        """
        reference, *candidates = self.runs
        if candidates:
            run_groups = [intersect_predictions(reference, candidate) for candidate in candidates]
        else:
            run_groups = [[reference]]
        list_count = len(run_groups) * len(reference.tasks)
        limit = max(1, min(_MAX_EXAMPLES_PER_LIST, _MAX_TOTAL_EXAMPLES // list_count))
        return [
            select_notable_examples(runs, [task], limit, losses_first=True)
            for runs in run_groups
            for task in reference.tasks
        ]

    @cached_property
    def high_kl_spans(self) -> list[HighKlSpan]:
        """The spans with the highest KL from the reference: up to 3 for each candidate and text."""
        reference, *candidates = (predictions.run for predictions in self.runs)
        spans = []
        for candidate in candidates:
            for text in build_paired_texts(reference, candidate).values():
                spans += find_high_kl_spans(candidate.model.name, text)
        return spans

    @property
    def prompts(self) -> dict[str, str]:
        """By task, its first sampled prompt variant as plain text, with "..." for the example.

        A system prompt is private, and is omitted.
        """
        eval_set = self.runs[0].run.eval_set
        prompts = {}
        for task in eval_set.task_names:
            prompt = replace(eval_set.get_task_samples(task)[0].prompts[0], system_prompt="")
            prompts[task] = f"{prompt.plain_text_prefix}...{prompt.answer_prefix}"
        return prompts

    def get_answer_text(self, split_name: str, label: str) -> str:
        """Return the text for `label` in the first prompt variant: "No" for not_entailment.

        Anything that is not a label of the split is returned unchanged.
        """
        samples = self.runs[0].run.eval_set.task_samples
        split = next(sample.split for sample in samples if sample.split_name == split_name)
        answers_by_label = dict(zip(split.labels, split.prompt.answers, strict=False))
        return answers_by_label.get(label, label)


def analyze_runs(runs: Sequence[Run], context: int) -> ReportData:
    """Return the report data for `runs`, each scored independently, without comparisons.

    `context` is the context length for memory estimates, in tokens.
    """
    predictions = compute_predictions(runs)
    summary = Summary([score_run(run, context) for run in predictions], context=context)
    return ReportData(summary, predictions)


def analyze_comparison(runs: Sequence[Run], criteria: DecisionCriteria) -> ReportData:
    """Return the report data for a comparison of each of `runs` with the first, the reference.

    Its summary includes the decision, by `criteria`, on which file to use.
    """
    summary, counted_runs = summarize_comparison(compute_predictions(runs), criteria)
    return ReportData(summary, counted_runs)
