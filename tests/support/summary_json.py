"""Accessors for the parsed --json output of `run`, `compare` and `sweep`."""


def get_results_files(summary):
    """Return the path of each run's results file, as a string. The reference is first."""
    return [run["results_file"] for run in summary["runs"]]


def get_text_divergences(summary):
    """Return, for each candidate, its KL statistics by text name."""
    return [comparison["text"] for comparison in summary["comparisons"]]
