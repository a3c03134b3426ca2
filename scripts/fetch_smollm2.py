"""Download a SmolLM2 Instruct model, and convert it to an F16 file in the working directory."""

from pathlib import Path

import click

from gguf_glue.common.atomic_write import write_atomically
from gguf_glue.errors import GlueError
from gguf_glue.models import demo_model
from gguf_glue.models.quantize.convert import convert_smollm2


@click.command(help=__doc__)
@click.argument("size", type=click.Choice(["360M", "1.7B"]))
def main(size: str) -> None:
    model_name = f"SmolLM2-{size}-Instruct"
    try:
        checkpoint_directory = demo_model.download_checkpoint(f"HuggingFaceTB/{model_name}")
    except GlueError as error:
        raise click.ClickException(str(error)) from error
    with write_atomically(Path(f"{model_name}-F16.gguf")) as output_path:
        convert_smollm2(checkpoint_directory, output_path)


if __name__ == "__main__":
    main()
