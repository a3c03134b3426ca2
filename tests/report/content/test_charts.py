"""Chart geometry."""

import numpy as np
from synthetic_runs import make_logprobs, make_run, summarize

from gguf_glue.report.content.charts import build_overview_chart


def test_band_ends_at_the_margin_and_an_outlier_is_clamped_to_the_axis():
    gold = np.arange(400) % 2
    error_counts = {"reference": 0, "at_margin": 8, "outlier": 200}  # 8 of 400 is 2 points
    runs = [
        make_run(name, {"t": gold}, {"t": make_logprobs(gold, range(error_count))})
        for name, error_count in error_counts.items()
    ]
    chart = build_overview_chart(summarize(runs, margin=2))
    at_margin, outlier = chart.bars.values()
    _, band_end = chart.band
    assert at_margin.start < at_margin.position < at_margin.end < outlier.position
    assert at_margin.position == band_end
    assert outlier.position == chart.scale.get_position(10)  # five margins
