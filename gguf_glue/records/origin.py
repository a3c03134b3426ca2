"""Provenance of a task split or a text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DataOrigin:
    """Where data came from. Reports publish it, so it never holds a local path."""

    repo: str | None  # on the Hugging Face Hub
    config: str | None
    split: str  # the hub's split name, or a description such as "the user's file"

    def __str__(self) -> str:
        return " ".join(part for part in (self.repo, self.config, self.split) if part)
