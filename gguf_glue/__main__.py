from gguf_glue.cli import main

main(prog_name="gguf-glue")
