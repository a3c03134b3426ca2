"""Synthetic rows in the layout of the hub's GLUE repository."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import ClassLabel, Features, Value

_SENTENCE_PAIR = ["sentence1", "sentence2"]
# Each config's text columns and class names, in the order of the dataset card.
CONFIGS = {
    "cola": (["sentence"], ["unacceptable", "acceptable"]),
    "sst2": (["sentence"], ["negative", "positive"]),
    "mrpc": (_SENTENCE_PAIR, ["not_equivalent", "equivalent"]),
    "stsb": (_SENTENCE_PAIR, None),
    "qqp": (["question1", "question2"], ["not_duplicate", "duplicate"]),
    "mnli": (["premise", "hypothesis"], ["entailment", "neutral", "contradiction"]),
    "qnli": (["question", "sentence"], ["entailment", "not_entailment"]),
    "rte": (_SENTENCE_PAIR, ["entailment", "not_entailment"]),
    "wnli": (_SENTENCE_PAIR, ["not_entailment", "entailment"]),
}
ROW_COUNTS = {config: 600 if config == "sst2" else 30 for config in CONFIGS}  # row counts per split
WORDS = ["the", "a", "wall", "river", "stone", "is", "was", "not", "cold", "slow", "two", "bells"]
_MNLI_PREMISE_COUNT = 10


def generate_sentence(generator):
    """Return 3 to 9 random WORDS."""
    return " ".join(generator.choices(WORDS, k=generator.randint(3, 9)))


def write_split(directory, config, columns, class_names=None, split="validation"):
    """Write `columns`, a list of cells per name, as one parquet shard, and return `directory`."""
    table = pa.table(columns)
    if class_names:
        features = {name: Value("string") for name in columns}
        features["label"] = ClassLabel(names=class_names)
        table = table.cast(Features(features).arrow_schema)
    (directory / config).mkdir(parents=True, exist_ok=True)
    pq.write_table(table, directory / config / f"{split}-00000-of-00001.parquet")
    return directory


def write_glue(directory):
    """Write the validation splits of every GLUE task, and return `directory`."""
    generator = random.Random(0)
    for config, (fields, class_names) in CONFIGS.items():
        indices = range(ROW_COUNTS[config])
        for suffix in ["_matched", "_mismatched"] if config == "mnli" else [""]:
            columns = {field: [generate_sentence(generator) for _ in indices] for field in fields}
            if config == "mnli":
                premises = columns["premise"]
                columns["premise"] = [premises[index % _MNLI_PREMISE_COUNT] for index in indices]
            if class_names:
                columns["label"] = [generator.randrange(len(class_names)) for _ in indices]
            else:
                columns["label"] = [generator.uniform(0, 5) for _ in indices]
            write_split(directory, config, columns, class_names, f"validation{suffix}")
    return directory
