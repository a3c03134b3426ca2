"""The digests that decide which saved work is reused."""

from dataclasses import replace
from itertools import groupby

from gguf_glue.common.digests import compute_digest
from gguf_glue.records import Block, Run, Settings, TaskBlock, TextCorpus, serialize_input
from gguf_glue.store import schema
from gguf_glue.store.samples import encode_passages


def compute_settings_digest(settings: Settings) -> str:
    """Return a digest of the settings that affect outputs: all but the thread count."""
    return compute_digest(schema.SETTINGS.encode(replace(settings, threads=0)))


def compute_block_digest(block: Block) -> str:
    """Return a digest of the prompts, inputs, answers and reference outputs of `block`.

    Dataset names and gold labels are excluded, because the model's outputs do not depend on them.
    """
    if isinstance(block, TaskBlock):
        prompt_runs = [
            (schema.PROMPT.encode(prompt), len(list(examples)))
            for prompt, examples in groupby(block.prompts)
        ]
        texts = [serialize_input(example_input) for example_input in block.inputs]
        return compute_digest(prompt_runs, block.dataset.labels, texts, block.answers, {})
    prompt_runs = [(schema.encode_text_prompt(block.dataset), len(block))]
    passages = encode_passages(block.dataset, block.passages)
    reference_outputs = {name: rows.tolist() for name, rows in block.reference_outputs.items()}
    return compute_digest(prompt_runs, (), passages, (), reference_outputs)


def bind_to_reference(corpus: TextCorpus, reference: Run) -> TextCorpus:
    """Return `corpus` with a cache salt that is specific to the `reference` run."""
    settings_digest = compute_settings_digest(reference.settings)
    salt = compute_digest(corpus.cache_salt, reference.model.sha256, settings_digest)
    return replace(corpus, cache_salt=salt)
