"""Print the output of `gguf-glue models`."""

from gguf_glue.common.formatting import format_bytes, sanitize_text
from gguf_glue.models.local_stores import ModelCatalog
from gguf_glue.report.formats.console import create_table, print_blocks, print_unwrapped

_SINGLE_FILE_HINT = "Get another quantization of it to compare with."


def print_model_catalog(catalog: ModelCatalog) -> None:
    """Print each model's files and the command that compares them, and then any skipped files."""
    for model in catalog.models:
        table = create_table(
            sanitize_text(model.name), "file", "from", "type", "size", text_column_count=3
        )
        for file in model.files:
            table.add_row(
                sanitize_text(file.name), file.source, file.type, format_bytes(file.bytes)
            )
        print_blocks(table)
        print_unwrapped(sanitize_text(f"  {model.command or _SINGLE_FILE_HINT}\n"))
    if not catalog.models:
        print_unwrapped(sanitize_text("\n  ".join(["No GGUF model is in:", *catalog.folders])))
    for reason in catalog.skipped:
        print_unwrapped(sanitize_text(f"Skipped: {reason}"))
