import numpy as np
import pandas as pd
import pytest
from scipy import stats

from trackers.analysis.conditions import MEASURES, compare_conditions, describe_conditions


def movies_of(**values):
    rows = [(name, value) for name, group in values.items() for value in group]
    table = pd.DataFrame(rows, columns=["condition", "number"])
    return table.assign(**dict.fromkeys(MEASURES, table["number"]))


def speeds(movies):
    comparison = compare_conditions(describe_conditions(movies), "control")
    return comparison[comparison["measure"] == "mean_speed"].set_index("condition")


def test_welch_and_holm_agree_with_scipy():
    groups = {"control": [5, 6, 7.5, 5.5], "low": [5, 4, 6], "high": [1, 2, 2.5, 1, np.nan]}
    found = speeds(movies_of(**groups))
    for name, factor in (("low", 1), ("high", 2)):
        test = stats.ttest_ind(groups[name], groups["control"], equal_var=False, nan_policy="omit")
        row = found.loc[name]
        assert row["p_value"] == pytest.approx(test.pvalue)
        assert row["p_adjusted"] == pytest.approx(factor * test.pvalue)
        interval = row["difference_low"], row["difference_high"]
        assert interval == pytest.approx(tuple(test.confidence_interval()))


def test_one_movie_gives_a_difference_but_no_test():
    row = speeds(movies_of(control=[4, 6], drug=[2])).loc["drug"]
    assert (row["difference"], row["ratio"]) == (-3, 0.4)
    assert np.isnan(row["p_value"])


def test_a_control_whose_movies_all_failed_gives_no_difference():
    row = speeds(movies_of(drug=[2, 3])).loc["drug"]
    assert row["n_control_movies"] == 0
    assert np.isnan(row["difference"])
