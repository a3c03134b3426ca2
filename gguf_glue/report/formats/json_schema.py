"""The public keys of `--json`, in output order.

Each key is read from the attribute of the same name, because the Python API shares that spelling.
An attribute that is not listed here is not part of the JSON.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlainValue:
    """A scalar, or a list or dict of scalars, which needs no conversion."""


@dataclass(frozen=True)
class ListOf:
    """An array of objects."""

    item: "ObjectSchema"


@dataclass(frozen=True)
class MapOf:
    """Objects by a name that comes from the data, such as a task's."""

    item: "ObjectSchema"


ObjectSchema = dict[str, "Schema"]
Schema = PlainValue | ListOf | MapOf | ObjectSchema

_PLAIN = PlainValue()

# Objects that several commands share.
_RECIPE: ObjectSchema = {
    "quant": _PLAIN,
    "overrides": _PLAIN,
    "twin": _PLAIN,
    "source": _PLAIN,
    "source_sha256": _PLAIN,
    "imatrix": _PLAIN,
}
_MODEL: ObjectSchema = {
    "name": _PLAIN,
    "file": _PLAIN,
    "sha256": _PLAIN,
    "bytes": _PLAIN,
    "parameters": _PLAIN,
    "bits_per_weight": _PLAIN,
    "architecture": _PLAIN,
    "kind": _PLAIN,
    "layers": _PLAIN,
    "tensor_types": _PLAIN,
    "chat_template": _PLAIN,
    "tokenizer": _PLAIN,
    "base_model": _PLAIN,
    "fingerprints": _PLAIN,
    "lacks_pre_tokenizer": _PLAIN,
    "recipe": _RECIPE,
}
_SETTINGS: ObjectSchema = {
    "backend": _PLAIN,
    "devices": _PLAIN,
    "gpu_layers": _PLAIN,
    "layers_per_device": _PLAIN,
    "threads": _PLAIN,
    "batch_tokens": _PLAIN,
    "kv_type": _PLAIN,
    "engine": _PLAIN,
}

# One run of a summary.
_MEMORY_NEEDS: ObjectSchema = {
    "weights": _PLAIN,
    "contexts": _PLAIN,
    "kv_cache": _PLAIN,
    "others": _PLAIN,
    "kv_type": _PLAIN,
}
_FOOTPRINT: ObjectSchema = {
    "context": _PLAIN,
    "memory_bytes": _PLAIN,
    "latency_seconds": _PLAIN,
    "generated_tokens_per_second": _PLAIN,
    "gpu_bytes": _PLAIN,
    "computer": _PLAIN,
    "needs": _MEMORY_NEEDS,
}
_PROMPT: ObjectSchema = {
    "name": _PLAIN,
    "chat": _PLAIN,
    "wordings": _PLAIN,
    "shots": _PLAIN,
    "depth": _PLAIN,
    "seed": _PLAIN,
    "method": _PLAIN,
    "reasoning_tokens": _PLAIN,
    "max_tokens": _PLAIN,
    "system": _PLAIN,
}
_DATA_ORIGIN: ObjectSchema = {
    "repo": _PLAIN,
    "config": _PLAIN,
    "split": _PLAIN,
}
_SCORES: ObjectSchema = {
    "examples": _PLAIN,
    "total_examples": _PLAIN,
    "sampled": _PLAIN,
    "score": _PLAIN,
    "interval": _PLAIN,
    "calibrated_score": _PLAIN,
    "calibrated_interval": _PLAIN,
    "guess": _PLAIN,
    "calibrated_guess": _PLAIN,
    "tokens": _PLAIN,
    "seconds": _PLAIN,
}
_SPLIT_SCORES: ObjectSchema = {
    "name": _PLAIN,
    "source": _DATA_ORIGIN,
    "examples": _PLAIN,
    "total_examples": _PLAIN,
    "limit": _PLAIN,
    "shots": _PLAIN,
    "template_version": _PLAIN,
    "metrics": _PLAIN,
}
_REPLIES: ObjectSchema = {
    "check": _PLAIN,
    "max_tokens": _PLAIN,
    "mean_tokens": _PLAIN,
    "cut_off": _PLAIN,
    "parsed": _PLAIN,
    "fields": _PLAIN,
}
_CATEGORY_SCORES: ObjectSchema = {
    "examples": _PLAIN,
    "score": _PLAIN,
    "calibrated_score": _PLAIN,
}
_TASK_SCORES: ObjectSchema = {
    **_SCORES,
    "metrics": _PLAIN,
    "splits": ListOf(_SPLIT_SCORES),
    "wordings": _PLAIN,
    "covers_wordings": _PLAIN,
    "answer_probability": _PLAIN,
    "improbable_answers": _PLAIN,
    "one_answer": _PLAIN,
    "generated": _PLAIN,
    "replies": _REPLIES,
    "reasoning_cut_short": _PLAIN,
    "truncated": _PLAIN,
    "model_labelled": _PLAIN,
    "official_examples": _PLAIN,
    "attacks": _PLAIN,
    "file": _PLAIN,
    "title": _PLAIN,
    "reading": _PLAIN,
    "categories": MapOf(_CATEGORY_SCORES),
}
_TEXT_SCORES: ObjectSchema = {
    "tokens": _PLAIN,
    "perplexity": _PLAIN,
    "passages": _PLAIN,
    "total_passages": _PLAIN,
    "chunk_tokens": _PLAIN,
    "limit": _PLAIN,
    "source": _DATA_ORIGIN,
    "file": _PLAIN,
}
_RUN: ObjectSchema = {
    **_SCORES,
    "stopping": _PLAIN,
    "model": _MODEL,
    "model_path": _PLAIN,
    "results_file": _PLAIN,
    "written_by": _PLAIN,
    "settings": _SETTINGS,
    "footprint": _FOOTPRINT,
    "needs_bytes": _PLAIN,
    "prompt": _PROMPT,
    "suites": _PLAIN,
    "tasks": MapOf(_TASK_SCORES),
    "text": MapOf(_TEXT_SCORES),
}

# One comparison of a summary.
_CHANGE: ObjectSchema = {
    "delta": _PLAIN,
    "interval": _PLAIN,
    "calibrated_delta": _PLAIN,
    "calibrated_interval": _PLAIN,
}
_DIFFERENCE: ObjectSchema = {
    **_CHANGE,
    "flip_rate": _PLAIN,
    "calibrated_flip_rate": _PLAIN,
    "losses": _PLAIN,
    "gains": _PLAIN,
}
_TASK_DIFFERENCE: ObjectSchema = {
    **_DIFFERENCE,
    "categories": MapOf(_CHANGE),
}
_ATTACK_COST: ObjectSchema = {
    **_CHANGE,
    "clean_delta": _PLAIN,
    "attacked_delta": _PLAIN,
}
_UNDECIDED_REASON: ObjectSchema = {
    "cause": _PLAIN,
    "larger_limit_can_help": _PLAIN,
    "half_width": _PLAIN,
    "half_width_with_all_examples": _PLAIN,
    "noisiest_task": _PLAIN,
    "noisiest_share": _PLAIN,
}
_DIVERGENCE: ObjectSchema = {
    "tokens": _PLAIN,
    "kl": _PLAIN,
    "kl_interval": _PLAIN,
    "kl_p99": _PLAIN,
    "top_agreement": _PLAIN,
    "perplexity": _PLAIN,
    "reference_perplexity": _PLAIN,
    "verdict": _PLAIN,
}
_COMPARISON: ObjectSchema = {
    **_DIFFERENCE,
    "candidate": _PLAIN,
    "examples": _PLAIN,
    "unshared_examples": _PLAIN,
    "stopped_early": _PLAIN,
    "ran_out": _PLAIN,
    "verdict": _PLAIN,
    "judged": _PLAIN,
    "decided_by": _PLAIN,
    "worse_in": _PLAIN,
    "damaged_tasks": _PLAIN,
    "largest_loss": _PLAIN,
    "doubt": _UNDECIDED_REASON,
    "also_differs_in": _PLAIN,
    "tasks": MapOf(_TASK_DIFFERENCE),
    "under_attack": MapOf(_ATTACK_COST),
    "text": MapOf(_DIVERGENCE),
    "text_verdict": _PLAIN,
}

# `run`, `compare`, `sweep` and `demo`. The renderer adds `conclusion`, which is no attribute.
_NEIGHBOURS: ObjectSchema = {
    "larger": _PLAIN,
    "smaller": _PLAIN,
    "scores_differ": _PLAIN,
    "further_from_reference": _PLAIN,
}
_GAIN: ObjectSchema = {
    "kind": _PLAIN,
    "candidate": _PLAIN,
    "against": _PLAIN,
    "kl_ratio": _PLAIN,
    "kl_ratio_interval": _PLAIN,
    "change": _CHANGE,
}
SUMMARY: ObjectSchema = {
    "runs": ListOf(_RUN),
    "comparisons": ListOf(_COMPARISON),
    "neighbours": ListOf(_NEIGHBOURS),
    "frontier": _PLAIN,
    "gains": ListOf(_GAIN),
    "margin": _PLAIN,
    "max_kl": _PLAIN,
    "fit_bytes": _PLAIN,
    "context": _PLAIN,
    "best_fit": _PLAIN,
    "none_fits": _PLAIN,
    "too_large": _PLAIN,
    "recommended": _PLAIN,
    "best_guess": _PLAIN,
    "next_command": _PLAIN,
    "warnings": _PLAIN,
    "failures": _PLAIN,
    "report_file": _PLAIN,
}

# `info`
_GPU: ObjectSchema = {
    "name": _PLAIN,
    "description": _PLAIN,
    "free": _PLAIN,
    "total": _PLAIN,
}
_MODEL_INFO: ObjectSchema = {
    "model": _MODEL,
    "settings": _SETTINGS,
    "gpu_bytes": _PLAIN,
}
MACHINE_INFO: ObjectSchema = {
    "backend": _PLAIN,
    "threads": _PLAIN,
    "gpus": ListOf(_GPU),
    "advice": _PLAIN,
    "models": ListOf(_MODEL_INFO),
    "downloads": _PLAIN,
}

# `models`
_LOCAL_FILE: ObjectSchema = {
    "name": _PLAIN,
    "argument": _PLAIN,
    "source": _PLAIN,
    "type": _PLAIN,
    "bytes": _PLAIN,
}
_LOCAL_MODEL: ObjectSchema = {
    "name": _PLAIN,
    "files": ListOf(_LOCAL_FILE),
    "command": _PLAIN,
}
MODEL_CATALOG: ObjectSchema = {
    "models": ListOf(_LOCAL_MODEL),
    "skipped": _PLAIN,
    "folders": _PLAIN,
}

# `errors`
_MODEL_ANSWER: ObjectSchema = {
    "model": _PLAIN,
    "answer": _PLAIN,
    "confidence": _PLAIN,
    "right": _PLAIN,
    "text": _PLAIN,
}
_EXAMPLE: ObjectSchema = {
    "task": _PLAIN,
    "split": _PLAIN,
    "row": _PLAIN,
    "text": _PLAIN,
    "gold": _PLAIN,
    "said": ListOf(_MODEL_ANSWER),
}
EXAMPLE_LIST: ObjectSchema = {
    "total": _PLAIN,
    "asked": _PLAIN,
    "shown": ListOf(_EXAMPLE),
}
