"""The tables and messages on texts: KL divergence, top-token agreement and perplexity."""

from collections.abc import Iterator
from typing import NamedTuple

from gguf_glue.analysis.summary import Comparison, Divergence, RunScores, Summary, TextScores
from gguf_glue.common.formatting import join_with_and
from gguf_glue.report.content.tables import Table, format_verdict

KL_LEGEND = (
    "KL is how far a file's probabilities for the next word are from the reference's: 0 is no "
    "change. The worst 1% of words have a KL above the figure in that column. Another word is how "
    "often its first choice differs."
)

_MAX_ONE_IN_N_RATE = 0.22  # a higher rate is written as "N times in 10"
_MAX_FIXED_POINT_PERPLEXITY = 1e6  # a higher one is written in scientific notation


class TextDivergence(NamedTuple):
    """A candidate's divergence from the reference on one named text."""

    text_name: str
    divergence: Divergence


def get_highest_kl_text(comparison: Comparison) -> TextDivergence:
    """Return the text on which the candidate has its highest mean KL."""
    text_name = max(comparison.text, key=lambda name: comparison.text[name].kl)
    return TextDivergence(text_name, comparison.text[text_name])


def format_kl(kl: float) -> str:
    """Format `kl` with three decimals, four if it is below 0.01, or five if it is below 0.001."""
    if kl >= 0.01:
        return f"{kl:.3f}"
    return f"{kl:.4f}" if kl >= 0.001 else f"{kl:.5f}"


def format_kl_with_interval(divergence: Divergence) -> str:
    """Return the mean KL, followed by its interval if it has one."""
    if not divergence.kl_interval:
        return format_kl(divergence.kl)
    low, high = divergence.kl_interval
    return f"{format_kl(divergence.kl)} [{format_kl(low)}, {format_kl(high)}]"


def _format_disagreement_rate(divergence: Divergence) -> str:
    """Return how often the top token differs: "never", "1 time in 20" or "3 times in 10"."""
    rate = 1 - divergence.top_agreement
    if not rate:
        return "never"
    if rate < _MAX_ONE_IN_N_RATE:
        return f"1 time in {1 / rate:,.0f}"
    return f"{10 * rate:.0f} times in 10"


def _format_perplexity(perplexity: float) -> str:
    """Format `perplexity` with two decimals or, from 1e6, in scientific notation."""
    if perplexity < _MAX_FIXED_POINT_PERPLEXITY:
        return f"{perplexity:,.2f}"
    return f"{perplexity:.1e}"


def describe_divergence(comparison: Comparison) -> str:
    """Return a verb phrase on how often the candidate's top token differs, with its mean KL.

    It describes the text with the highest KL, as in "picks another next word 1 time in 20 on chat
    (KL 0.012)".
    """
    text_name, divergence = get_highest_kl_text(comparison)
    if divergence.top_agreement == 1:
        behaviour = "always picks the same next word"
    else:
        behaviour = f"picks another next word {_format_disagreement_rate(divergence)}"
    return f"{behaviour} on {text_name} (KL {format_kl(divergence.kl)})"


def describe_perplexity(run: RunScores) -> str:
    """Return a sentence with the perplexity of `run` on each text."""
    values = [f"{_format_perplexity(text.perplexity)} on {name}" for name, text in run.text.items()]
    return f"{run.model.name} has a perplexity of {join_with_and(values)}."


def describe_text_scope(run: RunScores) -> str:
    """Describe how much of each text `run` scored. Return "" if it has no text."""
    return " ".join(
        f"{name}: {_describe_text_sample(text, run.prompt.seed)}."
        for name, text in run.text.items()
    )


def _describe_text_sample(text: TextScores, seed: int) -> str:
    """Describe the number of scored tokens, and the chunks or conversations that hold them."""
    if text.chunk_tokens:
        token_unit = "tokens"
        passage_unit = f"chunks of {text.chunk_tokens:,}"
    else:
        token_unit = "reply tokens"
        passage_unit = "conversations"
    if text.passages == text.total_passages:
        passages = f"all {text.passages:,} {passage_unit}"
    else:
        passages = f"{text.passages:,} of {text.total_passages:,} {passage_unit} (seed {seed})"
    return f"{text.tokens:,} {token_unit}, from {passages}"


def list_compared_texts(summary: Summary) -> list[str]:
    """Return the names of the texts on which any candidate has a KL, without duplicates."""
    return list(dict.fromkeys(name for c in summary.comparisons for name in c.text))


def build_text_tables(summary: Summary) -> list[Table]:
    """Return a KL table per text or, if nothing is compared, one table of perplexities.

    Return [] if `summary` has no text.
    """
    if summary.comparisons:
        return [_build_kl_table(summary, text_name) for text_name in list_compared_texts(summary)]
    rows = [
        [run.model.name, text_name, f"{text.tokens:,}", _format_perplexity(text.perplexity)]
        for run in summary.runs
        for text_name, text in run.text.items()
    ]
    if not rows:
        return []
    return [Table("", ("file", "text", "tokens", "perplexity"), rows, text_column_count=2)]


def _build_kl_table(summary: Summary, text_name: str) -> Table:
    """Return a table of the candidates' divergences on `text_name`, in ascending order of KL.

    Each row has the verdict under --max-kl, the mean KL with its interval, the 99th percentile, the
    top-token disagreement rate and the perplexity. The table's note has the reference's perplexity.
    """
    divergences = {
        comparison.candidate: comparison.text[text_name]
        for comparison in summary.comparisons
        if text_name in comparison.text
    }
    rows = [
        [
            candidate,
            *([format_verdict(divergence.verdict)] if divergence.verdict else []),
            format_kl_with_interval(divergence),
            format_kl(divergence.kl_p99),
            _format_disagreement_rate(divergence),
            _format_perplexity(divergence.perplexity),
        ]
        for candidate, divergence in sorted(divergences.items(), key=lambda item: item[1].kl)
    ]
    title = f"KL on {text_name}"
    text_headers = ["candidate"]
    if summary.max_kl:
        title += f", with a limit of {summary.max_kl:g}"
        text_headers.append("verdict")
    longest = max(divergences.values(), key=lambda divergence: divergence.tokens)
    note = f"The reference's perplexity is {_format_perplexity(longest.reference_perplexity)}."
    if len({divergence.tokens for divergence in divergences.values()}) > 1:
        note += " These files were scored on different numbers of tokens."
    headers = (*text_headers, "KL [95% interval]", "worst 1%", "another\nword", "perplexity")
    return Table(title, headers, rows, text_column_count=len(text_headers), note=note)


def iter_kl_notes(summary: Summary) -> Iterator[str]:
    """Yield notes on texts that give no interval, and on candidates whose KL is undecided."""
    single_passage_texts = dict.fromkeys(
        text_name
        for comparison in summary.comparisons
        for text_name, divergence in comparison.text.items()
        if not divergence.kl_interval
    )
    if single_passage_texts:
        text_names = join_with_and(list(single_passage_texts))
        yield f"One passage gives no interval. It takes more of {text_names}."
    if undecided := [c.candidate for c in summary.comparisons if c.text_verdict == "undecided"]:
        yield f"The KL of {join_with_and(undecided)} is not proven under or over the limit."
