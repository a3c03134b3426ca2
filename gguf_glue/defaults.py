"""Defaults that both the Python API and `--help` need. No imports, to keep `--help` fast."""

OUTPUT_DIRECTORY = "results"
ERROR_LIST_LIMIT = 20  # examples that `errors` shows

# Tasks and prompts
SUITE = "glue"
PROMPT = "default"
CLASSIFIER_PROMPT = (
    "classifier"  # the template for a classifier, which takes the fields as they are
)
METHOD = "logits"
FREE_METHOD = "free"  # implied by --answers
MAX_TOKENS = 512  # in a free-form reply

# Texts
CHAT_TEXT = "chat"  # the name of the built-in conversations
TEXT_CONTEXT = 512  # tokens per chunk of plain text
TEXT_TOKENS = 8000  # scored tokens per text

# Decisions
MARGIN = 2.0  # points
MAX_KL = 0.05  # for the best guess, when the tasks cannot separate the files
QUANTS = ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q3_K_M", "Q2_K")

# Memory
CONTEXT_TOKENS = 4096  # for estimates of inference memory
GPU_HEADROOM_BYTES = 1 << 30  # for the driver's context and scratch pools, which llama.cpp omits
KV_TYPE = "f16"
KV_BITS = {  # per element of the KV cache, by type
    "f32": 32,
    "f16": 16,
    "q8_0": 8.5,
    "q5_1": 6,
    "q5_0": 5.5,
    "q4_1": 5,
    "q4_0": 4.5,
    "iq4_nl": 4.5,
}
