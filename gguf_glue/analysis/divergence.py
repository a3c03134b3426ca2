"""The KL divergence of a candidate's next-token distributions from the reference's, on a text.

Every run outputs `logprob` for each scored token. A candidate adds `kl` and `same_top` and, for
each passage, the checksum of the reference outputs that it was measured `against`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gguf_glue.analysis.summary import Divergence, TextScores
from gguf_glue.records import Outputs, Run, TextSample
from gguf_glue.stats.clusters import estimate_clustered_mean
from gguf_glue.stats.estimates import Estimate, Interval, compute_mean_estimate
from gguf_glue.stats.kl import compute_kl_interval, compute_perplexity
from gguf_glue.stats.noninferiority import classify_kl
from gguf_glue.stats.targets import FloatArray, IntArray


@dataclass(frozen=True)
class PairedText:
    """The outputs of the reference and of a candidate, on the passages that both have."""

    sample: TextSample
    reference: Outputs
    candidate: Outputs

    @cached_property
    def mean_kl(self) -> float:
        """The candidate's KL from the reference in nats, averaged over all scored tokens."""
        return float(self.get_token_kl().mean())

    @cached_property
    def kl_interval(self) -> Interval | None:
        """The confidence interval of `mean_kl`; None for nonzero KL in one distinct passage."""
        return compute_kl_interval(self.get_token_kl(), self.get_cluster_ids())

    def get_token_kl(self, passage_count: int | None = None) -> FloatArray:
        """Return the KL of each scored token in the first `passage_count` passages, or in all."""
        return np.concatenate(self.candidate["kl"][:passage_count], dtype=np.float64)

    def get_cluster_ids(self, passage_count: int | None = None) -> IntArray:
        """Return the cluster of each token in `get_token_kl`. Duplicate passages share one."""
        token_counts = [len(passage_kl) for passage_kl in self.candidate["kl"][:passage_count]]
        return np.repeat(self.sample.group_ids[:passage_count], token_counts)


def build_paired_texts(reference: Run, candidate: Run) -> dict[str, PairedText]:
    """Return, by name, the texts on which `candidate` was measured against `reference`."""
    return {
        sample.corpus.name: PairedText(
            sample=sample,
            reference=reference.results[sample.split_name].take_first(len(sample)).outputs,
            candidate=candidate.results[sample.split_name].take_first(len(sample)).outputs,
        )
        for sample in candidate.find_paired_texts(reference)
    }


def summarize_texts(run: Run) -> dict[str, TextScores]:
    """Return the perplexity and sample size of `run` on each of its texts, by name."""
    return {
        sample.corpus.name: TextScores(
            tokens=sum(run.count_scored_tokens(sample)),
            perplexity=_compute_text_perplexity(run.results[sample.split_name].outputs),
            passages=len(sample),
            total_passages=sample.corpus.passage_count,
            chunk_tokens=sample.corpus.chunk_tokens,
            limit=sample.token_limit,
            source=sample.corpus.origin,
            file=sample.corpus.file_name,
        )
        for sample in run.eval_set.text_samples
    }


def summarize_divergence(text: PairedText, max_kl: float | None) -> Divergence:
    """Return the KL statistics and perplexities of `text`, with a verdict if `max_kl` is set."""
    token_kl = text.get_token_kl()
    return Divergence(
        tokens=len(token_kl),
        kl=text.mean_kl,
        kl_interval=text.kl_interval,
        kl_p99=float(np.quantile(token_kl, 0.99)),
        top_agreement=float(np.concatenate(text.candidate["same_top"], dtype=np.float64).mean()),
        perplexity=_compute_text_perplexity(text.candidate),
        reference_perplexity=_compute_text_perplexity(text.reference),
        verdict=classify_kl(text.kl_interval, max_kl) if max_kl else None,
    )


def estimate_kl_difference(
    baseline_texts: dict[str, PairedText], candidate_texts: dict[str, PairedText]
) -> Estimate | None:
    """Return the mean KL of `candidate_texts` minus that of `baseline_texts`.

    The difference is paired by token and averaged over the shared texts. None if no text has at
    least two distinct shared passages.
    """
    differences = []
    for name, baseline in baseline_texts.items():
        if name not in candidate_texts:
            continue
        candidate = candidate_texts[name]
        passage_count = min(len(baseline.sample), len(candidate.sample))
        difference = estimate_clustered_mean(
            candidate.get_token_kl(passage_count) - baseline.get_token_kl(passage_count),
            baseline.get_cluster_ids(passage_count),
        )
        if difference is not None:
            differences.append(difference)
    return compute_mean_estimate(differences) if differences else None


def _compute_text_perplexity(outputs: Outputs) -> float:
    """Return the perplexity over the scored tokens of all passages in `outputs`."""
    return compute_perplexity(np.concatenate(outputs["logprob"], dtype=np.float64))
