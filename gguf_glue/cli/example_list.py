"""Print the output of `gguf-glue errors`."""

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from gguf_glue.analysis.examples import Example, ExampleList, ModelAnswer
from gguf_glue.common.formatting import sanitize_text
from gguf_glue.report.formats.console import print_blocks


def print_example_list(examples: ExampleList, is_comparison: bool) -> None:
    """Print a count and then `examples`: flips if `is_comparison`, and otherwise wrong answers."""
    outcome = "flipped" if is_comparison else "are wrong"
    heading = f"{examples.total:,} of {examples.asked:,} answers {outcome}."
    if examples.shown:
        listed_count = len(examples.shown)
        subset = "All" if listed_count == examples.total else f"The first {listed_count:,}"
        has_confidence = examples.shown[0].said[0].confidence is not None
        order = ", most confident first" if has_confidence else ""
        heading += f" {subset}{order}:"
    print_blocks(heading, *map(_render_example, examples.shown))


def _render_example(example: Example) -> RenderableType:
    """Return the input of `example` and each model's answer. Generated text is side by side."""
    text = Text(sanitize_text(f"{example.split} row {example.row}, gold: {example.gold}"))
    text.stylize("bold")
    text.append(f"\n{sanitize_text(example.text)}")
    answers = [_render_answer(answer) for answer in example.said]
    if not any(answer.text for answer in example.said):
        return Group(text, *answers)
    columns = [Column(ratio=1, overflow="fold") for _ in answers]
    grid = Table.grid(*columns, padding=(0, 2), expand=True)
    grid.add_row(*answers)
    return Group(text, grid)


def _render_answer(answer: ModelAnswer) -> Text:
    """Return one model's answer with its correctness, its confidence and any generated text."""
    confidence = "" if answer.confidence is None else f" ({answer.confidence:.0%})"
    text = Text.assemble(("  right", "green") if answer.right else ("  wrong", "red"))
    text.append(sanitize_text(f"  {answer.model}: {answer.answer}{confidence}"))
    if answer.text:
        text.append(f"\n{sanitize_text(answer.text.strip())}", "dim")
    return text
