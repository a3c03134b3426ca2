"""Tables on the free-form replies that --answers produces."""

from gguf_glue.analysis.summary import Replies, RunScores, Summary
from gguf_glue.common.formatting import format_score
from gguf_glue.report.content.tables import Table


def build_reply_tables(summary: Summary) -> list[Table]:
    """Return, for each free-form task, reply statistics and any accuracy per JSON field."""
    tables = []
    for task_name, task in summary.runs[0].tasks.items():
        if not task.replies:
            continue
        tables.append(_build_statistics_table(summary.runs, task_name, task.replies))
        if task.replies.fields:
            tables.append(_build_field_accuracy_table(summary.runs, task_name, task.replies))
    return tables


def _build_statistics_table(runs: list[RunScores], task_name: str, first_replies: Replies) -> Table:
    """Return a table of each run's mean reply length and shares of cut-off and parsed replies.

    `first_replies` are the first run's statistics on `task_name`. They supply the answer format and
    the token limit that the table states.
    """
    rows = []
    for run in runs:
        task = run.tasks[task_name]
        replies = task.replies or first_replies
        rows.append(
            [
                run.model.name,
                f"{replies.mean_tokens:,.0f}",
                f"{replies.cut_off / task.examples:.0%}",
                f"{replies.parsed:.0%}",
            ]
        )
    parsed_header = "parses" if first_replies.check == "json" else "answers"
    return Table(
        title=f"Replies on {task_name}",
        headers=("file", "mean tokens", "cut off", parsed_header),
        rows=rows,
        note=(
            f"A reply that is cut off at {first_replies.max_tokens:,} tokens counts as wrong. "
            "Longer replies take longer."
        ),
    )


def _build_field_accuracy_table(
    runs: list[RunScores], task_name: str, first_replies: Replies
) -> Table:
    """Return a table of each run's accuracy on `task_name`, with a column per JSON key.

    The keys are those of `first_replies`, which are the first run's statistics.
    """
    keys = list(first_replies.fields)
    rows = []
    for run in runs:
        accuracies = (run.tasks[task_name].replies or first_replies).fields
        cells = [format_score(accuracies[key]) if key in accuracies else "" for key in keys]
        rows.append([run.model.name, *cells])
    return Table(f"Each field's accuracy on {task_name}", ("file", *keys), rows)
