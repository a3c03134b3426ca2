"""The built-in tasks' templates."""

import re

import pytest

from gguf_glue import list_tasks
from gguf_glue.records.suites import SUITES
from gguf_glue.tasks.prompt_renderer import PromptRenderer
from gguf_glue.tasks.registry import list_task_names, load_task
from gguf_glue.tasks.task_dataset import build_eval_set


@pytest.mark.parametrize("name", list_task_names())
def test_default_template_has_enough_alternatives_and_all_render(name):
    task = load_task(name)
    template = task.templates["default"]
    is_glue = name in SUITES["glue"].tasks
    assert len(set(template.instruction)) >= (6 if is_glue else 3)
    assert len(set(template.example)) >= (3 if is_glue else 2)
    assert len(set(map(str, template.answers))) >= (2 if is_glue else 1)
    renderer = PromptRenderer(task, {})
    prompts = [renderer.draw_variant(str(seed)).spec for seed in range(12)]
    assert not any("{" in prompt.plain_text_prefix for prompt in prompts)
    for template_name in task.templates.keys() & {"lm-eval", "t5"}:
        assert not task.templates[template_name].has_variants


@pytest.mark.parametrize("prompt", ["default", "lm-eval", "partial-input", "t5"])
def test_every_builtin_template_renders(prompt):
    tasks = list_tasks(prompt=prompt)
    assert len(tasks) > 10
    assert all(task.prompt.strip() for task in tasks)
    assert all(task.answers for task in tasks if task.name != "gsm8k")


def test_partial_input_masks_first_field_and_selects_only_pair_tasks(glue_data):
    eval_set = build_eval_set({"data": glue_data, "prompt": "partial-input", "limit": 3})
    assert eval_set.task_names == ["mrpc", "stsb", "qqp", "mnli", "qnli", "rte", "wnli"]
    mnli = eval_set.get_task_samples("mnli")[0]
    texts = [*mnli.inputs, *(text for text, _ in mnli.split.prompt.fewshot_examples)]
    assert all(re.match(r'(Text: |Premise: |")\.\.\."?\n.*\w', text) for text in texts)
