"""A template's time and memory are limited, in task files and chat templates alike."""

import tracemalloc
from pathlib import Path

import pytest
import yaml
from jinja2.exceptions import SecurityError

from gguf_glue.common import jinja_sandbox
from gguf_glue.common.jinja_sandbox import LimitError, Sandbox

ENDLESS_LOOP = "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"
HUGE_STRING = "{{ 'text' * 1500000000 }}"
DOUBLING_LOOP = (
    "{{% set n = namespace(v='ab') %}}{{% for _ in range(99) %}}{{% set n.v = {} %}}{{% endfor %}}"
)


@pytest.fixture(autouse=True)
def _shorten_time_limit(monkeypatch):
    monkeypatch.setattr(jinja_sandbox, "MAX_SECONDS", 0.2)


@pytest.mark.parametrize(
    "source",
    [
        ENDLESS_LOOP,
        HUGE_STRING,
        "{% macro f(n) %}{% if n %}{{ f(n-1) }}{{ f(n-1) }}{% endif %}{% endmacro %}{{ f(60) }}",
        "{% set s = 'a' * 999999 %}"
        "{% set b %}{% for _ in range(9999) %}{{ s }}{% endfor %}{% endset %}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' | center(1500000000) }}",
        "{{ 'a'.ljust(1500000000) }}",
        "{{ '%1500000000s' % 'a' }}",
        "{{ '{:>1500000000}'.format('a') }}",
        "{{ ('a' * 99999) | replace('a', 'b' * 99999) }}",
        "{{ range(99999) | map('string') | join('b' * 99999) }}",
        "{{ [['a' * 9999] * 99] * 9999 }}",
        *map(DOUBLING_LOOP.format, ["n.v ~ n.v", "n.v + n.v", "[n.v, n.v]", "{1: n.v, 2: n.v}"]),
    ],
)
def test_expensive_template_is_stopped_with_little_memory(source):
    tracemalloc.start()
    with pytest.raises(LimitError):
        Sandbox().compile_renderer(source)({})
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 50 << 20


def test_template_that_is_slow_on_every_row_is_stopped():
    render = Sandbox().compile_renderer("{% for _ in range(50000) %}{% endfor %}")
    with pytest.raises(LimitError):
        list(map(render, [{}] * 10_000))


@pytest.mark.parametrize("attribute", ["__class__", "_Namespace__attrs"])
def test_private_attributes_of_a_namespace_are_inaccessible(attribute):
    render = Sandbox().compile_renderer(f"{{{{ namespace(a=1).{attribute}.keys() }}}}")
    with pytest.raises(SecurityError):
        render({})


def test_typical_templates_work_on_long_texts():
    source = "{{ (t | replace('a', 'bc') | indent(2) ~ '%3d' % 7) | length }} {{ 2 * 1.5 }}"
    assert Sandbox().compile_renderer(source)({"t": "a" * 200_000}) == "400003 3.0"


@pytest.mark.parametrize(
    ("source", "limit"), [(ENDLESS_LOOP, "0.2 seconds"), (HUGE_STRING, "2,000,000 characters")]
)
def test_error_names_the_file_and_the_limit(cli, make_model, source, limit):
    rows = [{"text": "Ice", "label": "a"}, {"text": "Fire", "label": "b"}]
    content = {"data": {"rows": rows}, "templates": {"default": {"example": source}}}
    Path("task.yaml").write_text(yaml.dump(content))
    model = make_model("bad.gguf", chat_template=source)
    messages_by_file = {
        "task.yaml": cli.get_error("tasks", "task.yaml"),
        "bad.gguf": cli.get_error("run", model, "--tasks", "demo_sentiment"),
    }
    for file, message in messages_by_file.items():
        assert file in message
        assert limit in message
