"""Score a RoBERTa-family sequence classifier through its classification head."""

import re
from array import array
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from gguf_glue.defaults import CLASSIFIER_PROMPT
from gguf_glue.engine.batching.blocks import TokenBlock, Tokens
from gguf_glue.engine.batching.prefix_trees import plan_prompts
from gguf_glue.engine.batching.sizing import BatchLimits, ContextParams, Workload
from gguf_glue.engine.llama.context import Context, compute_logprobs
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.methods.base import Steps
from gguf_glue.engine.methods.task_method import EncoderMethod
from gguf_glue.errors import GlueError, ModelError, UsageError
from gguf_glue.records import FIELD_SEPARATOR, Outputs, PromptGroup, TaskSplit

_SPECIAL_TOKENS_PER_FIELD = 2


class ClassifierHead(EncoderMethod):
    """Outputs `logprobs` in the task's label order, or a regression's `value`, and `truncated`."""

    kind = "classifier"
    default_options: ClassVar[dict[str, object]] = {"prompt": CLASSIFIER_PROMPT}

    def set_up(self, model: Model) -> None:
        """Map the task's labels to the outputs of `model`, whose names are read in a dry run.

        Raises if the head is unsupported, the labels do not match, or --system, --depth or
        --reasoning-tokens is set.
        """
        _require_supported_head(model, self.file.tensor_bytes)
        super().set_up(model)
        if self.split.prompt.system_prompt:
            raise UsageError(f"{model.path} is a classifier, and takes no prompt. Omit --system.")
        with Model(model.path, load="shapes") as unallocated_model:
            output_names = unallocated_model.output_names
        self._output_indices = _match_labels_to_outputs(self.split, output_names, model.path)

    def tokenize_group(self, group: PromptGroup) -> TokenBlock:
        """Return each example as `<s> A </s>`, or as `<s> A </s></s> B </s>` if it is a pair.

        An example over `max_input_tokens` is truncated, longest field first, and flagged in
        `truncated`. A label's answer is the index of its output, and not a token.
        """
        bos = array("i", [self.vocabulary.bos])
        eos = array("i", [self.vocabulary.eos])
        prompts = []
        truncated = []
        for text in group.texts:
            fields = [self.vocabulary.tokenize(field) for field in text.split(FIELD_SEPARATOR)]
            max_tokens = self.max_input_tokens - _SPECIAL_TOKENS_PER_FIELD * len(fields)
            truncated.append(_truncate_longest_first(fields, max_tokens))
            prompt = bos + fields[0] + eos
            if len(fields) > 1:
                prompt += eos + fields[1] + eos
            prompts.append(prompt)
        answers = [array("i", [output_index]) for output_index in self._output_indices]
        return TokenBlock(array("i"), prompts, [answers] * len(prompts), truncated=tuple(truncated))

    @staticmethod
    def get_context_params(workload: Workload, batch_tokens: int) -> ContextParams:
        return replace(EncoderMethod.get_context_params(workload, batch_tokens), is_classifier=True)

    def run(self, context: Context, block: TokenBlock, batch_tokens: int) -> Steps[Outputs]:
        """Encode each prompt of `block`, and return the head's outputs and `truncated`.

        Yields the number of examples in each batch. A head with one output gives a raw `value` per
        example. Any other gives its log-softmax as `logprobs`, of shape (examples, labels).
        """
        logits = np.empty((len(block.prompts), len(self._output_indices)), dtype=np.float32)
        for batch in plan_prompts(block, BatchLimits(batch_tokens, supports_trees=False)):
            context.encode(batch)
            for sequence, example in enumerate(batch.examples):
                logits[example] = context.get_classifier_logits(sequence)
            context.require_finite(logits[batch.examples])
            yield len(batch.examples)
        truncated = np.array(block.truncated)
        if len(self._output_indices) == 1:
            return {"value": logits[:, 0].astype(np.float64), "truncated": truncated}
        logprobs = [compute_logprobs(row, self._output_indices) for row in logits]
        return {"logprobs": np.stack(logprobs), "truncated": truncated}


def _require_supported_head(model: Model, tensor_names: Collection[str]) -> None:
    """Raise unless llama.cpp is known to compute `model`'s outputs as Transformers does."""
    if model.architecture != "bert":
        reason = f"llama.cpp's {model.architecture} head has not been checked against Transformers"
    elif "cls.weight" not in tensor_names:
        reason = "llama.cpp drops BERT's pooler and segment ids, which makes the outputs unrelated"
    elif model.get_metadata("tokenizer.ggml.model") == "bert":
        reason = "llama.cpp runs DistilBERT's head with tanh in place of ReLU"
    else:
        return
    raise ModelError(
        f"{model.path} cannot be scored: {reason}. Use a RoBERTa or XLM-RoBERTa classifier."
    )


def _match_labels_to_outputs(
    split: TaskSplit, output_names: Sequence[str], model_path: Path
) -> list[int]:
    """Return the index in `output_names` of each label of `split`, or [0] for a regression head.

    Labels are matched by name, because models and datasets order the same labels differently. Case
    and punctuation are ignored. Raises GlueError if the two sets of names differ.
    """
    if split.label_values and len(output_names) == 1:
        return [0]
    outputs = [_normalize_label(name) for name in output_names]
    labels = [_normalize_label(label) for label in split.labels]
    if sorted(outputs) == sorted(labels):
        return [outputs.index(label) for label in labels]
    actual = ", ".join(output_names) if len(output_names) > 1 else "one number"
    expected = "one number" if split.label_values else ", ".join(split.labels)
    raise GlueError(
        f"{model_path} outputs {actual}, and {split.task_name} needs {expected}. Pass the task "
        "that it was trained on to --tasks, or put those labels under id2label in its "
        "config.json and convert it again."
    )


def _normalize_label(label: str) -> str:
    """Return `label` in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", label.lower())


def _truncate_longest_first(fields: list[Tokens], max_tokens: int) -> bool:
    """Truncate `fields` in place to `max_tokens` in total. Return whether any token was removed.

    Each token is removed from the end of the longest field, as in training.
    """
    excess_tokens = sum(map(len, fields)) - max_tokens
    for _ in range(excess_tokens):
        max(fields, key=len).pop()
    return excess_tokens > 0
