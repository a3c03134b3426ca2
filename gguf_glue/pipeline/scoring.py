"""Score a request's models, each only as far as it needs. One model's failure stops no other."""

from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool

from gguf_glue.analysis.early_stopping import find_stopping_stage
from gguf_glue.analysis.paired_comparison import PairedComparison
from gguf_glue.analysis.predictions import compute_predictions
from gguf_glue.errors import IncompleteError, UnsupportedError
from gguf_glue.models.resolve import require_same_base_model
from gguf_glue.models.source import ModelSource
from gguf_glue.pipeline.comparability import require_precise_reference
from gguf_glue.pipeline.datasets import Datasets
from gguf_glue.pipeline.inputs import get_model_sources
from gguf_glue.pipeline.run_providers import ModelRunProvider, RunProvider, SavedRunProvider
from gguf_glue.pipeline.session import ResolvedInput, Session
from gguf_glue.records import DecisionCriteria, EvalSet, Run
from gguf_glue.request import Request


def score_entries(
    session: Session,
    request: Request,
    entries: Sequence[ResolvedInput],
    datasets: Datasets,
    criteria: DecisionCriteria,
) -> list[Run]:
    """Score the models in `entries`, and return the saved and successful runs in that order.

    Failures are in `session.failures`. In a comparison, each candidate stops at the stage that
    decides its verdict by `criteria.margin`, and the reference is scored only as far as some
    candidate needs. Raises IncompleteError if too few runs succeed to report anything.
    """
    eval_set, executor = datasets.eval_set, session.machine.executor
    providers = _create_providers(session, request, entries, datasets)
    reference = providers[0] if request.is_comparison else None
    # Later stages need the reference's file again, and a sweep quantizes each candidate from it.
    held_reference = reference if eval_set.early_stopping or request.command == "sweep" else None
    is_parallel = executor.max_parallel_models > 1
    compared_runs: dict[ModelSource, Run] = {}

    def score_provider(provider: RunProvider) -> None:
        """Score one input up to its stopping stage, unload it, and finish it unless it is held.

        In a comparison, raises if files of one repo turn out to have different base models.
        """
        if reference and provider is not reference:
            _score_candidate(reference, provider, eval_set, criteria.margin, is_parallel)
        else:
            provider.get_run(eval_set.stages[0], None)
        executor.reserve(None)
        if provider is not held_reference:
            provider.finish()
        if reference and isinstance(provider, ModelRunProvider) and provider.final_run:
            compared_runs[provider.source] = provider.final_run
            require_same_base_model(provider.source, dict(compared_runs))

    _run_in_threads(score_provider, providers, executor.max_parallel_models)
    if held_reference:
        held_reference.finish()
    return _collect_runs(session, request, providers)


def _create_providers(
    session: Session, request: Request, entries: Sequence[ResolvedInput], datasets: Datasets
) -> list[RunProvider]:
    """Return a provider per entry, after the checks that can precede scoring.

    These cover the files' visibility on Ray nodes, the reference's precision, the local models'
    support for the texts, and the disk space for the downloads, whose sizes are logged.
    """
    sources = get_model_sources(entries)
    user_files = [source.path for source in sources if source.is_local and not source.origin]
    session.machine.executor.require_visible(user_files)

    providers: list[RunProvider] = []
    for entry in entries:
        if isinstance(entry, Run):
            is_reference = request.is_comparison and not providers
            texts = datasets.text_sampler.select_reference_texts(entry) if is_reference else ()
            providers.append(SavedRunProvider(entry, texts))
        else:
            reference = providers[0] if request.is_comparison and providers else None
            providers.append(
                ModelRunProvider(session, entry, datasets, reference, log_failure=len(entries) > 1)
            )

    if request.is_comparison:
        paths = [entry.path for entry in entries]
        require_precise_reference(request, paths, [provider.metadata for provider in providers])
    model_providers = [p for p in providers if isinstance(p, ModelRunProvider)]
    for provider in model_providers:
        provider.check_texts_if_local()
    session.prepare_downloads(
        [provider.source for provider in model_providers if provider.needs_file],
        hold_reference=datasets.eval_set.early_stopping,
    )
    return providers


def _score_candidate(
    reference: RunProvider,
    candidate: RunProvider,
    eval_set: EvalSet,
    margin: float,
    is_parallel: bool,
) -> None:
    """Score `candidate` and `reference` on each stage of `eval_set` until early stopping ends.

    It ends when the verdict at `margin` is decided or a model fails. With `is_parallel`, a
    candidate without texts is scored before the reference, so that it does not wait.
    """

    def score_stage(stage_index: int) -> tuple[Run | None, Run | None]:
        """Score both files up to that stage. Return (reference, candidate), None for a failure."""
        stage = eval_set.stages[stage_index]
        if is_parallel and not candidate.text_samples:  # only KL has to wait for the reference
            candidate.get_run(stage, None)
        reference_run = reference.get_run(stage, None)
        return reference_run, candidate.get_run(stage, reference_run)

    def compare_at_stage(stage_index: int) -> PairedComparison | None:
        """Score both files up to that stage and compare them, or return None if one failed."""
        reference_run, candidate_run = score_stage(stage_index)
        if not (reference_run and candidate_run):
            return None
        reference_predictions, candidate_predictions = compute_predictions(
            [
                reference_run.intersect(candidate_run.eval_set),
                candidate_run.intersect(reference_run.eval_set),
            ]
        )
        return PairedComparison(reference_predictions, candidate_predictions, margin)

    score_stage(find_stopping_stage(len(eval_set.stages), compare_at_stage))


def _run_in_threads(
    function: Callable[[RunProvider], None], providers: Sequence[RunProvider], thread_count: int
) -> None:
    """Call `function` on each provider in a pool of `thread_count` threads, and wait for all.

    With one thread, the calls run in order on the calling thread. An exception is re-raised.
    """
    if thread_count == 1:
        for provider in providers:
            function(provider)
        return
    # Unlike ThreadPoolExecutor's, these threads are daemons and never delay Ctrl-C.
    with ThreadPool(thread_count) as pool:
        list(pool.imap_unordered(function, providers))


def _collect_runs(
    session: Session, request: Request, providers: Sequence[RunProvider]
) -> list[Run]:
    """Return the final runs of the providers that succeeded, in order.

    Raises IncompleteError if there are none, or if a comparison lacks its reference or every
    candidate. If the first run and another succeeded, an UnsupportedError of a file from a whole
    repo is removed from `session.failures` and becomes a warning.
    """
    runs = [run for provider in providers if (run := provider.final_run)]
    has_comparison = providers[0].final_run is not None and len(runs) > 1
    if has_comparison:  # then a file of a repo that llama.cpp cannot read is not an error
        for source, error in list(session.failures.items()):
            if source.is_from_full_repo and isinstance(error, UnsupportedError):
                session.workspace.progress.warn(f"Skipped: {session.failures.pop(source)}")
    if not runs or (request.is_comparison and not has_comparison):
        messages = list(dict.fromkeys(map(str, session.failures.values())))
        if runs:
            messages.append("The other models' results are saved.")
        raise IncompleteError("\n".join(messages))
    return runs
