"""Immutable records that pass between the pipeline's stages."""

from gguf_glue.records.blocks import BlockSource, BlockSpan
from gguf_glue.records.conversations import (
    FIELD_SEPARATOR,
    Conversation,
    Message,
    format_transcript,
    parse_transcript,
    serialize_conversation,
    split_system_message,
)
from gguf_glue.records.criteria import DecisionCriteria
from gguf_glue.records.eval_set import (
    DEFAULT_CONFIDENCE_LEVEL,
    Block,
    EvalSet,
    LimitOption,
    Sample,
    get_stage_block_counts,
)
from gguf_glue.records.memory import MemoryBudget, MemoryNeeds
from gguf_glue.records.models import (
    FULL_PRECISION_TYPES,
    Footprint,
    ModelFile,
    ModelKind,
    ModelMetadata,
    Settings,
)
from gguf_glue.records.origin import DataOrigin
from gguf_glue.records.outputs import (
    PADDING_LOGPROB,
    BlockResult,
    Outputs,
    concatenate_outputs,
    to_ragged_array,
)
from gguf_glue.records.prompts import PromptSpec
from gguf_glue.records.recipes import Recipe
from gguf_glue.records.run import Run
from gguf_glue.records.tasks import (
    ExampleInput,
    ExampleMetadata,
    PromptGroup,
    TaskBlock,
    TaskSample,
    TaskSplit,
    format_display_text,
    serialize_input,
)
from gguf_glue.records.texts import Passage, TextBlock, TextCorpus, TextSample, TokenChunk

__all__ = [
    "DEFAULT_CONFIDENCE_LEVEL",
    "FIELD_SEPARATOR",
    "FULL_PRECISION_TYPES",
    "PADDING_LOGPROB",
    "Block",
    "BlockResult",
    "BlockSource",
    "BlockSpan",
    "Conversation",
    "DataOrigin",
    "DecisionCriteria",
    "EvalSet",
    "ExampleInput",
    "ExampleMetadata",
    "Footprint",
    "LimitOption",
    "MemoryBudget",
    "MemoryNeeds",
    "Message",
    "ModelFile",
    "ModelKind",
    "ModelMetadata",
    "Outputs",
    "Passage",
    "PromptGroup",
    "PromptSpec",
    "Recipe",
    "Run",
    "Sample",
    "Settings",
    "TaskBlock",
    "TaskSample",
    "TaskSplit",
    "TextBlock",
    "TextCorpus",
    "TextSample",
    "TokenChunk",
    "concatenate_outputs",
    "format_display_text",
    "format_transcript",
    "get_stage_block_counts",
    "parse_transcript",
    "serialize_conversation",
    "serialize_input",
    "split_system_message",
    "to_ragged_array",
]
