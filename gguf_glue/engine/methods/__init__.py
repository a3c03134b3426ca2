"""The scoring methods. To add one for tasks, subclass `TaskMethod` and list it in TASK_METHODS."""

from pathlib import Path
from typing import Any

from gguf_glue.defaults import FREE_METHOD
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.methods.base import Method
from gguf_glue.engine.methods.classifier import ClassifierHead
from gguf_glue.engine.methods.constrained_generation import ConstrainedGeneration
from gguf_glue.engine.methods.free_generation import FreeGeneration
from gguf_glue.engine.methods.loglikelihood import LogLikelihood
from gguf_glue.engine.methods.seq2seq import Seq2Seq
from gguf_glue.engine.methods.task_method import TaskMethod
from gguf_glue.engine.methods.text_kl import KL_REFERENCE_OUTPUTS, TextKl
from gguf_glue.errors import UsageError
from gguf_glue.records import ModelFile, ModelKind, TaskSplit, TextCorpus

__all__ = ["KL_REFERENCE_OUTPUTS", "Method", "create_method", "get_method"]

TASK_METHODS: list[type[TaskMethod]] = [
    LogLikelihood,
    ConstrainedGeneration,
    FreeGeneration,
    Seq2Seq,
    ClassifierHead,
]


def create_method(
    file: ModelFile, vocabulary: Vocabulary, dataset: TaskSplit | TextCorpus
) -> Method[Any]:
    """Return the method that scores `dataset` with this model. Raise if there is none."""
    if isinstance(dataset, TextCorpus):
        return TextKl(file, vocabulary, dataset)
    return get_method(file.path, file.kind, dataset.prompt.method)(file, vocabulary, dataset)


def get_method(model_path: Path, kind: ModelKind, name: str) -> type[TaskMethod]:
    """Return the class that --method `name` means for a model of this `kind`.

    Raises UsageError if `name` is unknown, or if the model at `model_path` cannot use it.
    """
    methods_by_kind = {method.kind: method for method in TASK_METHODS if method.name == name}
    if not methods_by_kind:
        names = dict.fromkeys(method.name for method in TASK_METHODS if method.name != FREE_METHOD)
        raise UsageError(f"--method must be {' or '.join(map(repr, names))}, not {name!r}.")
    if kind in methods_by_kind:
        return methods_by_kind[kind]
    if name == FREE_METHOD:
        raise UsageError(
            f"{model_path} has the model kind {kind!r}, which cannot generate free replies. "
            "Use a decoder model, or a task with fixed answers."
        )
    raise UsageError(
        f"{model_path} has the model kind {kind!r}, which cannot use --method {name}. "
        "Omit --method and --reasoning-tokens."
    )
