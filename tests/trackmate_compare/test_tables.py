import numpy as np
import pandas as pd
import pytest
from scipy import stats

from trackmate_compare.agreement import match_links
from trackmate_compare.chains import Chains
from trackmate_compare.report.accuracy import by_sequence
from trackmate_compare.report.statistics import anova, mean_interval
from trackmate_compare.report.table import Table

# Table II of Godinez et al.
TABLE_II = pd.DataFrame(
    [
        [75.24, 81.12, 84.82, 86.73, 71.29, 81.30, 81.95, 82.61],
        [60.78, 68.70, 71.93, 83.52, 30.79, 44.64, 63.49, 84.67],
        [45.07, 32.29, 76.67, 42.55, 40.69, 60.18, 60.00, 80.00],
        [61.71, 68.89, 28.52, 71.10, 70.53, 74.59, 23.81, 83.39],
        [93.54, 93.54, 84.64, 93.54, 81.09, 93.54, 85.64, 93.54],
        [57.79, 74.59, 39.64, 63.98, 55.18, 67.97, 41.73, 62.10],
        [64.65, 80.60, 48.26, 82.48, 53.21, 77.47, 31.23, 77.67],
        [74.61, 74.09, 50.62, 74.64, 75.10, 74.11, 49.04, 67.76],
        [72.55, 82.55, 48.51, 73.55, 67.78, 80.55, 52.61, 76.89],
    ],
    [f"Seq. {number}" for number in range(1, 10)],
    [f"{d}&{k}" for d in ("SEF", "GaussFit") for k in ("GNN", "Kalman", "MPF", "IPF")],
)


def test_the_papers_table_ii_is_reproduced():
    table = by_sequence("ii", "P_track", TABLE_II, TABLE_II.isna(), ".2f")
    mean, deviation = table.markdown().splitlines()[-4:-2]
    assert mean == "| Mean | 67.33 | 72.93 | 59.29 | 74.68 | 60.63 | 72.71 | 54.39 | **78.74** |"
    published = [13.68, 17.08, 20.62, 15.00, 16.82, 13.99, 20.96, 9.32]
    assert list(map(float, deviation.split("|")[2:-1])) == pytest.approx(published, abs=0.011)
    assert "F = 2.511, p = 0.0241" in table.note
    assert r"Movie & SEF\&GNN &" in table.latex()


def test_statistics_match_scipy():
    one, other = TABLE_II.to_numpy().T[:2]
    interval = stats.ttest_rel(one, other).confidence_interval()
    assert mean_interval(one - other)[1:] == pytest.approx(interval)
    assert anova(TABLE_II.to_numpy()) == pytest.approx(stats.f_oneway(*TABLE_II.to_numpy().T))
    assert anova(np.ones((3, 2))) is None


def test_text_stays_text():
    frame = pd.DataFrame({"x": [1.0]}, pd.Index([r"a|<b>\input{f}_%"], name="Method"))
    table = Table("t", "Title", frame)
    assert r"| a\|\<b\>\\input{f}\_% | 1.000 |" in table.markdown()
    assert r"\textbackslash{}input\{f\}\_\% & 1.000" in table.latex()


def test_a_swap_is_two_wrong_links_and_two_missed():
    tracks, frames = np.repeat([0, 1], 4), np.tile(np.arange(4), 2)

    def chains(*heights):
        return Chains(tracks, frames, np.column_stack([frames, heights]).astype(float))

    match = match_links(chains(0, 0, 0, 0, 9, 9, 9, 9), chains(0, 0, 9, 9, 9, 9, 0, 0), 2)
    assert (len(match.shared), match.agreement) == (4, 0.5)
    assert match.extra.tolist() == [[1, 1, 0, 2, 9], [1, 1, 9, 2, 0]]
    assert match.missing.tolist() == [[1, 1, 0, 2, 0], [1, 1, 9, 2, 9]]
