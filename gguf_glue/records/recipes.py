"""How a sweep generated a quantized file."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """One entry of --quants, and the inputs that it was applied to."""

    quant: str
    overrides: tuple[tuple[str, str], ...] = ()  # (tensor name, type), the most specific first
    imatrix_disabled: bool = False  # @imatrix=off
    # File names only, because reports publish them.
    source: str = ""
    source_sha256: str = ""
    imatrix: str | None = None  # the sweep's --imatrix, even if this recipe disables it

    def __str__(self) -> str:
        """Format the recipe as --quants spells it."""
        parts = [self.quant]
        parts += [f"{name}={tensor_type.lower()}" for name, tensor_type in self.overrides]
        if self.imatrix_disabled:
            parts.append("imatrix=off")
        return "@".join(parts)

    @property
    def twin(self) -> bool:
        """An alias of `imatrix_disabled`, under its name in the JSON output and the Python API."""
        return self.imatrix_disabled

    @property
    def patterns(self) -> list[tuple[str, str]]:
        """The overrides as (tensor name regex, type) pairs.

        Each regex matches whole dot-separated parts, so `output` does not match `attn_output`.
        """
        return [(rf"(^|\.){re.escape(name)}\.", type_name) for name, type_name in self.overrides]

    @property
    def uses_imatrix(self) -> bool:
        return bool(self.imatrix) and not self.imatrix_disabled
