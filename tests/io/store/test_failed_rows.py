"""Failed measurements among the table's columns."""

import numpy as np
import pytest
from studies import run

from nipype_pronto.core.data.quality import failed_values


def test_failed_rows_are_named_in_a_caution_and_among_the_outliers(tmp_path):
    values = np.random.default_rng(0).normal(2.5, 0.15, (40, 150))
    values[3, [7, 9]], values[20, 100] = 0, 2.5 + 23 * 0.15
    rows = [["id", "group", *(f"lh_{at}" for at in range(150))]]
    rows += [[f"s{at}", ["control", "patient"][at % 2], *map(str, row)] for at, row in enumerate(values)]
    (tmp_path / "t.csv").write_text("\n".join(map(",".join, rows)))
    summary = run(tmp_path / "t.csv", tmp_path / "out", "--features", "lh_*").summary
    found = [(one["id"], one["columns"], one["value"]) for one in summary["quality"]["failed_rows"]]
    assert found == [("s3", ["lh_7", "lh_9"], 0), ("s20", ["lh_100"], 5.95)]
    assert {one["id"] for one in summary["quality"]["outliers"]} == {"s3", "s20"}
    assert any("s3 (lh_7 is 0 where the median is 2.5" in caution for caution in summary["cautions"])


def test_several_failures_do_not_hide_each_other():
    volumes = np.random.default_rng(0).normal(4000, 600, 60)
    volumes[:6], volumes[6:9] = 0, 15000
    assert np.flatnonzero(failed_values(volumes)).tolist() == list(range(9))


def test_a_long_tail_has_its_limit():
    loads = np.random.default_rng(0).lognormal(0, 0.8, 200)
    loads[5] = loads.mean() + 23 * loads.std()
    assert np.flatnonzero(failed_values(loads)).tolist() == [5]


@pytest.mark.parametrize("n", [20, 200])
def test_sound_columns_pass(n):
    rng = np.random.default_rng(0)
    for _ in range(50):
        for column in (
            rng.normal(2.5, 0.15, n),
            rng.normal(0, 1, n),
            rng.lognormal(0, 0.6, n),
            rng.poisson(5, n),
            rng.exponential(1, n) * (rng.random(n) > 0.1),
            rng.random(n) < 0.05,
        ):
            assert not failed_values(column.astype(float)).any()
