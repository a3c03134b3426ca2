"""Errors cross process boundaries, from the worker process and in users' own pools."""

import pickle

import pytest

from gguf_glue.errors import AmbiguityError, IncompleteError, UsageError


@pytest.mark.parametrize(
    "error",
    [
        UsageError("--limit must be above 0."),
        AmbiguityError("Two columns could be the label.", {"--label team": "sales, support"}),
        IncompleteError("One model failed.", summary=None),
    ],
)
def test_error_keeps_its_type_message_and_attributes_when_pickled(error):
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), str(restored), vars(restored)) == (type(error), str(error), vars(error))
