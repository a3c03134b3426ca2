"""Time free replies on GSM8K against a plain loop and llama-server, on the same prompt tokens.

gguf-glue is timed as a complete process with nothing cached, and a peer only while it generates.
The loop is timed on the first prompts, and extrapolated by the number of generated tokens.
"""

from pathlib import Path

import click
from peers import generation
from peers.workload import PeerConfig
from timed_run import TimedRun, time_uncached_run
from tokenization import list_full_prompts, tokenize_eval_set

_TASK_NAME = "gsm8k"


def count_reply_tokens(timed_run: TimedRun) -> int:
    """Return the number of tokens that gguf-glue generated, in all replies together."""
    return int(timed_run.run.results[_TASK_NAME].outputs["reply_tokens"].sum())


def print_peer_result(
    peer_name: str, result: generation.GenerationResult, timed_run: TimedRun
) -> None:
    """Print a peer's time relative to gguf-glue's, and how many of their replies are equal."""
    expected_replies = timed_run.run.results[_TASK_NAME].outputs["text"]
    seconds = result.seconds
    if len(result.replies) < len(expected_replies):
        seconds *= count_reply_tokens(timed_run) / result.token_count
    match_count = sum(
        reply == expected for reply, expected in zip(result.replies, expected_replies, strict=False)
    )
    click.echo(
        f"{peer_name}: {seconds / timed_run.process_seconds:.2f}x, "
        f"same reply {match_count} of {len(result.replies)}"
    )


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("model_path", metavar="MODEL", type=Path)
@click.option(
    "--programs",
    "programs_directory",
    type=Path,
    required=True,
    help="The directory with llama-server.",
)
@click.option(
    "--slots",
    "slot_counts",
    multiple=True,
    default=[16],
    show_default=True,
    help="llama-server's parallel slots. Repeatable.",
)
@click.option(
    "--loop-examples",
    "loop_example_count",
    default=40,
    show_default=True,
    help="The number of prompts on which the plain loop is timed.",
)
@click.argument("run_options", nargs=-1, type=click.UNPROCESSED, metavar="[OPTIONS OF RUN]")
def main(
    model_path: Path,
    programs_directory: Path,
    slot_counts: list[int],
    loop_example_count: int,
    run_options: list[str],
) -> None:
    timed_run = time_uncached_run(
        model_path, ["--tasks", _TASK_NAME, "--wordings", "1", *run_options]
    )
    run = timed_run.run
    blocks = tokenize_eval_set(model_path, run.eval_set, run.settings.threads)[_TASK_NAME]
    prompts = list_full_prompts(blocks)
    max_tokens = blocks[0].max_reply_tokens
    max_sequence_tokens = max(map(len, prompts)) + max_tokens + 1
    config = PeerConfig(model_path, run.settings, max_sequence_tokens)
    click.echo(
        f"gguf-glue: {len(prompts)} replies of {count_reply_tokens(timed_run):,} tokens in "
        f"{timed_run.process_seconds:.1f} s, {timed_run.scoring_seconds:.1f} s of it generating"
    )

    loop_result = generation.time_plain_loop(config, prompts[:loop_example_count], max_tokens)
    print_peer_result("plain loop", loop_result, timed_run)
    expected_replies = run.results[_TASK_NAME].outputs["text"]
    logit_gaps = [
        round(generation.measure_logit_gap_at_divergence(config, prompt, expected), 4)
        for prompt, reply, expected in zip(
            prompts, loop_result.replies, expected_replies, strict=False
        )
        if reply != expected
    ]
    click.echo(f"Where the replies diverge, the top two logits differ by: {logit_gaps}")

    for slot_count in slot_counts:
        server_result = generation.time_llama_server(
            programs_directory, config, prompts, max_tokens, slot_count
        )
        print_peer_result(f"llama-server, {slot_count} slots", server_result, timed_run)


if __name__ == "__main__":
    main()
