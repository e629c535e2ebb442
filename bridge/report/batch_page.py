"""The report on a batch of movies."""

from pathlib import Path
from typing import Any

import pandas as pd

from bridge.report.page import TEMPLATES, write_page
from bridge.report.plots import condition_plot
from bridge.report.summaries import measure_labels, readable_comparison


def write_batch_report(
    movies: pd.DataFrame,
    conditions: pd.DataFrame,
    comparison: pd.DataFrame,
    path: Path,
    *,
    options: dict[str, Any],
    has_pages: bool,
) -> None:
    """Write the page from a batch's tables. With `has_pages`, it links to each movie's report."""
    compared = movies[movies["error"].isna()]
    labels = measure_labels(movies)
    write_page(
        TEMPLATES / "batch.html",
        path,
        title=f"Tracks of {len(compared):,} movie{'s' * (len(compared) != 1)}",
        failures=movies[movies["error"].notna()].to_dict("records"),
        movies=compared.to_dict("records"),
        has_pages=has_pages,
        labels=labels,
        plots=[
            condition_plot(compared, means, str(measure), labels[str(measure)])
            for measure, means in conditions.groupby("measure", sort=False)
            if means["n_movies"].any()
        ],
        comparison=readable_comparison(comparison, labels),
        settings=pd.DataFrame(options.items(), columns=["Setting", "Value"], dtype=object),
    )
