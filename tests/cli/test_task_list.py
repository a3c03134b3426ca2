"""The `tasks` command."""

from fake_glue import CONFIGS


def test_list_has_every_glue_task(cli):
    listed_names = {line.split()[0] for line in cli("tasks").stdout.splitlines() if line.strip()}
    assert set(CONFIGS) <= listed_names


def test_details_end_with_the_prompt(cli):
    output = cli("tasks", "rte", "--prompt", "lm-eval").stdout
    assert output.endswith("<sentence1>\nQuestion: <sentence2> True or False?\nAnswer:\n")
