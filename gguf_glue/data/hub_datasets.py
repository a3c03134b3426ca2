"""Load any hub dataset through the `datasets` library, whatever its layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gguf_glue.data.readers import in_memory
from gguf_glue.data.source import Source
from gguf_glue.data.table import Table
from gguf_glue.errors import GlueError

_MAX_CAUSE_CHARACTERS = 300


def load_hub_dataset(source: Source, offline_hint: str) -> Table:
    """Return the split that `source` names. `offline_hint` ends the error if loading fails."""
    origin = str(source.origin)
    with _import_datasets_silenced() as datasets:
        try:
            dataset = datasets.load_dataset(source.repo, source.config, split=source.split)
        except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
            cause = " ".join(str(error).split())[:_MAX_CAUSE_CHARACTERS].rstrip(".")
            raise GlueError(
                f"Could not load {origin} ({cause}). Check `repo`, `config` and `split` in the "
                f"task file, and the network. Or work offline. {offline_hint}"
            ) from error
    return in_memory.convert_table(dataset, origin)


@contextmanager
def _import_datasets_silenced() -> Iterator[Any]:
    """Yield the `datasets` module with progress bars and logging off, so a failure is one error."""
    import datasets

    had_progress_bars = datasets.is_progress_bar_enabled()
    verbosity = datasets.logging.get_verbosity()
    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    try:
        yield datasets
    finally:
        datasets.logging.set_verbosity(verbosity)
        if had_progress_bars:
            datasets.enable_progress_bars()
