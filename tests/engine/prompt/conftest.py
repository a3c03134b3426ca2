from contextlib import ExitStack

import pytest

from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary


class _ModelWithReplaceableTemplate(Model):
    chat_template = None  # shadows the read-only property


@pytest.fixture(scope="module")
def load_vocabulary():
    """A function that returns a file's vocabulary, with `chat_template` in place of its own."""
    models = {}
    with ExitStack() as stack:

        def load_with_template(path, chat_template):
            if path not in models:
                model = _ModelWithReplaceableTemplate(path, load="vocabulary")
                models[path] = stack.enter_context(model)
            models[path].chat_template = chat_template
            return Vocabulary(models[path])

        yield load_with_template
