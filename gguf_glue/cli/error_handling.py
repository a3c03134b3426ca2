"""Turn exceptions and SIGTERM into error messages and exit codes."""

import shlex
import signal
from typing import Any

import click

from gguf_glue.common.formatting import sanitize_text
from gguf_glue.errors import AmbiguityError, GlueError, UsageError

_COMMAND_LINE_KEY = "command_line"  # in click's `Context.meta`


class ErrorHandlingGroup(click.Group):
    """A command group that reports expected errors as messages, without a traceback."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Save the command line for error messages, and then parse `args`."""
        ctx.meta[_COMMAND_LINE_KEY] = shlex.join(["gguf-glue", *args])
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and convert a `GlueError` or an `OSError` to a click error.

        A `UsageError` exits with 2 and the others with 1. `BrokenPipeError` propagates. While the
        command runs, SIGTERM raises `KeyboardInterrupt`.
        """
        # SIGTERM raises KeyboardInterrupt, so that it runs the same cleanup as Ctrl-C.
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits silently on this OSError
        except OSError as error:
            message = f"{error}. Check the path, its permissions and the free disk space."
            raise click.ClickException(sanitize_text(message)) from error
        except AmbiguityError as error:
            first_choice = next(iter(error.choices))
            message = f"{error}\nAs in:\n  {ctx.meta[_COMMAND_LINE_KEY]} {first_choice}"
            raise click.ClickException(sanitize_text(message)) from error
        except UsageError as error:
            raise click.UsageError(sanitize_text(str(error))) from error
        except GlueError as error:
            raise click.ClickException(sanitize_text(str(error))) from error
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
