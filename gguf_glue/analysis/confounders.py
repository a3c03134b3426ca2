"""The ways besides weight precision in which two runs differ, which could explain a loss."""

from gguf_glue.records import Run


def find_confounders(reference: Run, candidate: Run) -> list[str]:
    """Return the display names of the properties and hyperparameters that differ between runs.

    The properties are the base model, tokenizer, chat template (if used), KV cache type and back
    end. A hyperparameter that only one of the runs records counts as equal.
    """
    is_different = {
        "base model": reference.model.base_model != candidate.model.base_model,
        "tokenizer": reference.model.tokenizer != candidate.model.tokenizer,
        "chat template": _get_used_chat_template(reference) != _get_used_chat_template(candidate),
        "KV cache": reference.settings.kv_type != candidate.settings.kv_type,
        "back end": _has_different_backend(reference, candidate),
    }
    names = [name for name, differs in is_different.items() if differs]
    for name, digest in candidate.model.fingerprints.items():
        # A hyperparameter that the reference's results do not record counts as equal.
        if reference.model.fingerprints.get(name, digest) != digest and name not in names:
            names.append(name)
    return names


def _get_used_chat_template(run: Run) -> str | None:
    """Return the digest of the model's chat template, or None if no task or text applied it."""
    eval_set = run.eval_set
    used_by_tasks = any(sample.split.prompt.uses_chat_template for sample in eval_set.task_samples)
    used_by_texts = any(not sample.corpus.chunk_tokens for sample in eval_set.text_samples)
    return run.model.chat_template if used_by_tasks or used_by_texts else None


def _has_different_backend(reference: Run, candidate: Run) -> bool:
    """Return whether the runs differ in back end, GPU models or engine digest.

    The engine digests are compared only if both runs record one.
    """
    both_settings = reference.settings, candidate.settings
    backends = {(settings.backend, frozenset(settings.devices)) for settings in both_settings}
    engines = {settings.engine for settings in both_settings if settings.engine}  # "" in format 2
    return len(backends) > 1 or len(engines) > 1
