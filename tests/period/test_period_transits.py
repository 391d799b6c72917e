"""What follows a search: a box's statistics, its mask and model, its refinement, and folding."""

import numpy as np
import pytest
from searches import JD, PEAK_FIELDS, SOLUTION_FIELDS, concatenated, even_grid, oracle, planet

import headrace as hr

BOX = {"period": 2.5037, "duration": 0.2, "transit_time": JD + 0.9}
COARSE = {"frequency": even_grid(200, 0.2, 0.0021), "sign": "dip", "qmin": 0.03}


def inside(t, period, duration, transit_time):
    return np.abs((t - transit_time + period / 2) % period - period / 2) < duration / 2


def power_of(curve, members):
    data = oracle.centered(*curve[1:])
    r = data.w[members].sum()
    return (data.w * data.d)[members].sum() ** 2 / (r * (1 - r) * data.variance)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("box", [BOX, BOX | {"transit_time": JD - 100.0}, BOX | {"period": 0.7, "duration": 0.03}])
def test_box_stats_agree_with_astropy(box, weighted):
    timeseries, (t, y, dy) = pytest.importorskip("astropy.timeseries"), planet(400)
    dy = dy if weighted else None
    stats = hr.period.box_stats(t, y, dy, **box)
    for name, expected in timeseries.BoxLeastSquares(t, y, dy).compute_stats(**box).items():
        tolerance = {"rtol": 0, "atol": 1e-8} if name == "transit_times" else {"rtol": 1e-7, "atol": 1e-12}
        np.testing.assert_allclose(getattr(stats, name), expected, err_msg=name, **tolerance)


def test_box_stats_tell_odd_transits_from_even():
    t, y, dy = planet()
    y = y - 0.005 * inside(t, 2 * BOX["period"], BOX["duration"], BOX["transit_time"] + BOX["period"])
    stats = hr.period.box_stats(t, y, dy, **BOX)
    assert (stats.depth_even[0], stats.depth_odd[0], stats.depth_phased[0]) == pytest.approx((0.01, 0.015, 0), abs=6e-4)
    assert sum(stats.per_transit_count) == inside(t, **BOX).sum()
    np.testing.assert_allclose(stats.transit_times, JD + 0.9 + BOX["period"] * np.arange(11), rtol=0, atol=1e-8)


def test_the_depth_of_an_empty_set_is_unknown():
    t, y, dy = planet()
    stats = hr.period.box_stats(t, y, dy, **BOX | {"period": 100.0})
    assert tuple(stats.depth_odd) == tuple(stats.depth_phased) == (0, np.inf)
    assert stats.depth == pytest.approx(stats.depth_even)


def test_the_mask_and_the_model():
    (t, y, dy), later = planet(), JD + np.linspace(-30, 60, 999)
    mask = hr.period.transit_mask(t, **BOX)
    np.testing.assert_array_equal(mask, inside(t, **BOX), strict=True)
    low, high = (np.average(y[part], weights=dy[part] ** -2) for part in (mask, ~mask))
    np.testing.assert_allclose(hr.period.box_model(t, y, dy, **BOX), np.where(mask, low, high), rtol=1e-12)
    expected = np.where(inside(later, **BOX), y[mask].mean(), y[~mask].mean())
    np.testing.assert_allclose(hr.period.box_model(t, y, **BOX, at=later), expected, rtol=1e-12)


def test_refining_raises_the_power_and_reports_the_box_that_has_it(main_device):
    curve = planet()
    top = hr.period.bls(*curve, peaks=3, precision="double", device=main_device, **COARSE)
    before = top.value.copy()
    refined = hr.period.refine(top, *curve)
    np.testing.assert_array_equal(top.value, before)
    assert (refined.value >= before).all() and (refined.depth > 0).all()
    assert refined.value[0] > 0.99 * power_of(curve, inside(curve[0], **BOX)) > 1.05 * before[0]
    assert refined.period[0] == pytest.approx(BOX["period"], abs=1e-3)
    np.testing.assert_allclose(refined.period * refined.frequency, 1)
    for k in range(3):
        members = (next(oracle.phases(curve[0], refined.frequency[k : k + 1])) - refined.phi0[k]) % 1 < refined.q[k]
        assert refined.value[k] == pytest.approx(power_of(curve, members), abs=1e-9)
        box = refined.period[k], refined.duration[k], refined.transit_time[k]
        np.testing.assert_array_equal(inside(curve[0], *box), members)


def test_refining_a_batch_equals_refining_each_curve(main_device):
    curves, settings = [planet(300), planet(500, period=3.1)], COARSE | {"peaks": 2, "device": main_device}
    together = hr.period.refine(hr.period.bls(curves, **settings), concatenated(curves))
    for i, curve in enumerate(curves):
        alone = hr.period.refine(hr.period.bls(*curve, **settings), *curve)
        for name in (*PEAK_FIELDS, *SOLUTION_FIELDS):
            np.testing.assert_array_equal(getattr(together, name)[i], getattr(alone, name), name)


def test_refining_keeps_the_padding_and_takes_only_boxes():
    curve = planet(300)
    refined = hr.period.refine(hr.period.bls(*curve, frequency=even_grid(3, 0.398, 0.001), peaks=2), *curve)
    assert np.isnan(refined.value).tolist() == [False, True] and refined.index[1] == -1
    with pytest.raises(ValueError, match="bls"):
        hr.period.refine(hr.period.pdm(*curve, frequency=even_grid(3), peaks=1), *curve)


def test_folding():
    np.testing.assert_allclose(hr.period.fold([-0.5, 0, 1, 2, 7.5], 2.0), [0.75, 0, 0.5, 0, 0.75], atol=1e-15)
    t = JD + np.arange(-40, 40) / 8
    np.testing.assert_allclose(hr.period.fold(t, 0.37, JD + 1), (t - JD - 1) / 0.37 % 1, rtol=0, atol=1e-12)
    assert 0 <= hr.period.fold([-1e-20], 1.0)[0] < 1


@pytest.mark.parametrize(
    ("name", "value"), [("period", 0.0), ("period", np.nan), ("duration", -0.1), ("transit_time", np.inf)]
)
def test_a_bad_box_is_refused(name, value):
    t, y, _ = planet(50)
    for function, data in (hr.period.box_stats, (t, y)), (hr.period.box_model, (t, y)), (hr.period.transit_mask, (t,)):
        with pytest.raises(ValueError, match=name):
            function(*data, **BOX | {name: value})
