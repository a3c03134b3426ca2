"""Cache keys equal those in files that a release wrote, so its saved work is reused."""

import shutil
from pathlib import Path

from gguf_glue.store.cache import ResultCache
from gguf_glue.store.reader import read_cache_entry, read_run

RELEASED_PATH = Path(__file__).with_name("saved") / "format-3-texts.sqlite"


def test_block_keys_equal_the_keys_in_a_released_file():
    path = Path(shutil.copy(RELEASED_PATH, "."))
    run, entry = read_run(path), read_cache_entry(path)
    cache = ResultCache(
        Path(), run.model.name, run.model.sha256, entry.execution_digest, run.eval_set
    )
    assert cache.create_writer(run.model, run.settings).block_keys == entry.block_keys
