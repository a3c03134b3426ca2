"""The thresholds by which a comparison's candidates are judged."""

from dataclasses import dataclass, field

from gguf_glue import defaults
from gguf_glue.records.memory import MemoryBudget


@dataclass(frozen=True)
class DecisionCriteria:
    """Everything besides the runs that determines the verdicts and the selected file."""

    margin: float = defaults.MARGIN  # the largest acceptable loss, in points
    max_kl: float | None = None  # the largest acceptable mean KL divergence on a text
    memory_budget: MemoryBudget = field(default_factory=MemoryBudget)
