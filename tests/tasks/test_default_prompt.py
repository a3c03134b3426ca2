"""The templates that are generated for a bare data file."""

from data_files import load_sample, sort_by_row, write_rows


def test_column_name_is_never_evaluated_as_jinja():
    rows = [{"title": f"t{i}", "{{ body }}": f"b{i}", "label": "xy"[i % 2]} for i in range(4)]
    sample = load_sample(write_rows(rows))
    assert sort_by_row(sample, sample.inputs)[1] == "Title: t1\n{{ body }}: b1\nLabel?"
    assert sort_by_row(sample, sample.gold)[1] == 1


def test_variants_use_both_letter_cases_and_never_evaluate_labels_as_jinja():
    labels = ["joy", "{{ 7 * 7 }}"]
    rows = [{"text": f"text {index}", "label": labels[index % 2]} for index in range(600)]
    prompts = load_sample(write_rows(rows), wordings="all").prompts
    assert {p.answers for p in prompts} == {("joy", "{{ 7 * 7 }}"), ("Joy", "{{ 7 * 7 }}")}
    assert all(", ".join(prompt.answers) in prompt.instruction for prompt in prompts)
