"""Messages, warnings and one progress bar for all of a command's scoring, on standard error."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from threading import Lock
from time import monotonic

from rich import progress
from rich.console import Console

from gguf_glue.common.formatting import sanitize_text


class Progress:
    """Reports progress for one command. Under --ray, several threads use it concurrently."""

    def __init__(self, enabled: bool = False) -> None:
        """Create the console and the bar, which is drawn only if standard error is a terminal.

        Unless `enabled`, only warnings are printed.
        """
        self.warnings: list[str] = []
        self._console = Console(stderr=True, quiet=not enabled)
        self._logged_messages: set[str] = set()
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[time_left]}"),
            console=self._console,
            refresh_per_second=2,
            redirect_stdout=False,
            transient=True,
            disable=not (enabled and self._console.is_terminal),
        )
        self._bar_task = self._bar.add_task("", time_left="")
        self._lock = Lock()
        self._remaining_work: dict[Hashable, float] = {}  # an upper bound, by model
        self._completed_work = 0.0
        self._scoring_seconds = 0.0
        self._last_update_time = 0.0
        self._active_model_count = 0

    def warn(self, message: str) -> None:
        """Print `message` once, even if progress is disabled, and add it to `warnings`."""
        if message not in self.warnings:
            self.warnings.append(message)
            Progress(enabled=True).log_info(message)

    def log_info(self, message: str, *, once: bool = False) -> None:
        """Print `message` if progress is enabled; with `once`, only if it is new."""
        if once and message in self._logged_messages:
            return
        self._logged_messages.add(message)
        self._console.print(sanitize_text(message), markup=False, highlight=False, soft_wrap=True)

    def set_remaining_work(self, work_by_model: Mapping[Hashable, float]) -> None:
        """Set an upper bound on the work left for each of these models: 0 if it is finished."""
        with self._lock:
            self._remaining_work.update(work_by_model)

    @contextmanager
    def show_bar(
        self, title: str, model: Hashable, work: float
    ) -> Iterator[Callable[[float], None]]:
        """Show the progress bar, labelled `title`, while `model` does `work` units of work.

        Yield a function to call with each newly completed amount. Concurrent calls share one bar.
        Without a terminal, log `title` and the remaining time once instead. The remaining work of
        `model` is increased to `work` if it is lower.
        """
        with self._lock:
            self._remaining_work[model] = max(self._remaining_work.get(model, 0), work)
            if not self._console.is_terminal:
                time_left = self._format_time_left()
                self.log_info(f"{title}, {time_left}" if time_left else title)
            self._bar.update(self._bar_task, description=sanitize_text(title))
            if self._active_model_count == 0:
                self._last_update_time = monotonic()
                self._bar.start()
            self._active_model_count += 1
        try:
            self._advance(model, 0)
            yield partial(self._advance, model)
        finally:
            with self._lock:
                self._active_model_count -= 1
                if self._active_model_count == 0 and not self._bar.disable:
                    self._bar.stop()

    def _advance(self, model: Hashable, work: float) -> None:
        """Record that `model` completed `work`, and redraw the bar."""
        with self._lock:
            now = monotonic()
            self._scoring_seconds += now - self._last_update_time
            self._last_update_time = now
            self._completed_work += work
            self._remaining_work[model] = max(self._remaining_work[model] - work, 0)
            self._bar.update(
                self._bar_task,
                completed=self._completed_work,
                total=self._completed_work + sum(self._remaining_work.values()),
                time_left=self._format_time_left(),
            )

    def _format_time_left(self) -> str:
        """Return an upper bound on the remaining time, or "" before any work is completed."""
        if not self._completed_work:
            return ""
        seconds = sum(self._remaining_work.values()) * self._scoring_seconds / self._completed_work
        return f"at most {timedelta(seconds=round(seconds))} left"
