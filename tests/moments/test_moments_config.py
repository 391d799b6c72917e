"""PyQBMMlib's configuration files: what they compute, how they may be spelled, and what is refused."""

import copy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import yaml

import headrace as hr
from headrace.moments import ClippingWarning, run_config

pytestmark = pytest.mark.filterwarnings("error")

EXAMPLES = Path(__file__).parents[2] / "examples" / "moments"
DECAY = {
    "init_condition": {"mu": 1.0, "sigma": 0.5},
    "qbmm": {"governing_dynamics": "-x", "num_internal_coords": 1, "num_quadrature_nodes": 2},
    "advancer": {"method": "Euler", "time_step": 0.1, "final_time": 1},
}
JETS = {
    "qbmm": {"num_coords": 1, "num_nodes": 3},
    "domain": {"flow": True, "num_points": 42},
    "advancer": {"method": "RK2", "time_step": 0.004, "final_time": 0.1},
}
TEXT = """\
init_condition:
  mu: 1.0
  sigma: 0.5
qbmm:
  governing_dynamics: "-x"
  num_internal_coords: 1
  num_quadrature_nodes: 2
advancer:
  method: Euler
  time_step: 0.1
  final_time: 1
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def changed(config, **sections):
    config = copy.deepcopy(config)
    for name, keys in sections.items():
        config.setdefault(name, {}).update(keys)
    return config


def run_text(text):
    Path("case.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return run_config("case.yaml")


def names():
    return sorted(map(str, Path().rglob("*")))


def test_the_logistic_example(main_device):
    """QMOM's nodes are the Gauss-Hermite points, and each follows the logistic curve."""
    run = run_config(EXAMPLES / "logistic.yaml", device=main_device)
    table = np.loadtxt("results/qbmm_state_logistic.dat")
    x0 = 1 + 0.1 * np.sqrt(3) * np.array([-1, 0, 1])
    x = 2 / (1 + (2 / x0 - 1) * np.exp(-4 * table[:, :1]))
    np.testing.assert_allclose(table[:, 1:], x[:, None] ** np.arange(6)[:, None] @ [1 / 6, 2 / 3, 1 / 6], rtol=1e-5)
    assert (table[0, 0], table[-1, 0], len(table), run.finished) == (0, 2, run.steps + 1, True)
    np.testing.assert_array_equal(table, np.column_stack([run.times, run.moments]))


def test_the_oscillator_example(main_device):
    run_config(EXAMPLES / "oscillator.yaml", device=main_device)
    table, mean = np.loadtxt("results/qbmm_state_oscillator.dat"), np.array([1.1, 0.1])
    for t, *moments in table:
        step = scipy.linalg.expm(t * np.array([[0, 1], [-1, -1]]))
        second = step @ (np.diag([0.01, 0.04]) + np.outer(mean, mean)) @ step.T
        np.testing.assert_allclose(moments, [1, *step @ mean, *second[np.triu_indices(2)]], rtol=0, atol=1e-5)
    assert table[-1, 0] == 15


def test_the_jets_example(main_device):
    """Each jet moves as if it were alone."""
    run_config(EXAMPLES / "jets.yaml", device=main_device)
    table = np.loadtxt("results/qbmm_state_jets.dat")
    np.testing.assert_allclose(table[:, 0], np.linspace(0, 0.6, 6), rtol=1e-15)
    beams, courant = np.zeros((2, 400)), 0.4 * np.array([[0.01], [1]])
    beams[0, :50], beams[1, -50:] = 1, 0.5
    for _ in range(600):
        first = beams + courant * (np.roll(beams, 1, axis=1) - beams)
        beams = (beams + first + courant * (np.roll(first, 1, axis=1) - first)) / 2
    np.testing.assert_allclose(table[-1, 1:].reshape(400, 16)[:, :2].T, [[1, 1], [0.01, 1]] @ beams, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("method", "order"), [("Euler", 1), ("RK2", 2), ("RK3", 3), ("RK23", 3)])
def test_fixed_steps(method, order):
    """On linear dynamics a scheme multiplies by the start of the exponential series."""
    run = run_config(changed(DECAY, advancer={"method": method}))
    z = -0.1 * np.arange(3)
    factor = sum([1, z, z**2 / 2, z**3 / 6][: order + 1])
    np.testing.assert_allclose(run.moments, [1, 1, 1.25] * factor ** np.arange(11)[:, None], rtol=1e-13)
    assert run.times.tolist() == [0.1 * step for step in range(11)]


@pytest.mark.parametrize("every", [1, 7, 10**6])
def test_records_do_not_change_an_adaptive_run(main_device, every):
    advancer = {"method": "RK3", "error_tol": 1e-5, "num_steps_write": every}
    run = run_config(changed(DECAY, qbmm={"governing_dynamics": "sin(5*t) - x"}, advancer=advancer), device=main_device)
    options = {"method": "hyqmom", "rtol": 1e-5, "first_step": 0.1, "device": main_device}
    whole = hr.moments.evolve("sin(5*t) - x", [1, 1, 1.25], [1.0], **options)
    np.testing.assert_array_equal(run.moments[-1], whole.final)
    assert (run.steps, run.records) == (whole.steps, 1 + -(-run.steps // every))


@pytest.mark.parametrize(("coords", "nodes", "count"), [(1, 2, 3), (1, 3, 5), (2, 4, 6), (2, 9, 10), (3, 27, 16)])
@pytest.mark.parametrize("step", [{"dt": 0.004}, {"cfl": 0.1}], ids=["fixed", "cfl"])
def test_records_do_not_change_a_flow(main_device, coords, nodes, count, step):
    qbmm, advancer = {"num_coords": coords, "num_nodes": nodes}, {"cfl": step.get("cfl"), "num_steps_write": 3}
    run = run_config(changed(JETS, qbmm=qbmm, advancer=advancer, domain={"grid_extents": [-1, 3]}), device=main_device)
    m = hr.moments.crossing_jets(40, coords)[:count]
    whole = hr.moments.flow(m, dx=0.1, times=[0.1], device=main_device, **step)
    np.testing.assert_allclose(run.moments[[0, -1]], [m, whole.moments[0]], rtol=0, atol=1e-12)
    assert (run.steps, run.times[-1], run.extent) == (whole.steps, 0.1, (-1, 3))


def test_the_options_of_the_closure_apply():
    qbmm = {"governing_dynamics": "x**2 - x**3", "num_quadrature_nodes": 3, "max_skewness": 0.01}
    plain, projected = (run_config(changed(DECAY, qbmm=qbmm, advancer={"project": p})) for p in (None, True))
    for run, project in (plain, False), (projected, True):
        options = {"method": "hyqmom", "scheme": "euler", "dt": 0.1, "max_skewness": 0.01, "project": project}
        expected = hr.moments.evolve("x**2 - x**3", run.moments[0], [1.0], **options).final
        np.testing.assert_allclose(run.moments[-1], expected, rtol=1e-12)
    assert abs(plain.moments[-1] - projected.moments[-1]).max() > 1e-4


@pytest.mark.parametrize(("end", "steps"), [(0.3, 3), (0.7, 7), (0.25, 3), (1e-6, 1), (0.3 + 1e-12, 3), (300, 3000)])
def test_the_last_step_lands_on_the_final_time(end, steps):
    run = run_config(changed(DECAY, advancer={"final_time": end}))
    assert (run.steps, run.records, run.times[-1]) == (steps, steps + 1, end)


@pytest.mark.parametrize(("config", "time"), [(DECAY, 0.5), (JETS, 0.02)], ids=["balance", "flow"])
def test_num_steps_ends_a_run_early(config, time):
    with pytest.warns(hr.ConvergenceWarning, match=f"num_steps is 5, which ended the run at t = {time} ") as caught:
        run = run_config(changed(config, advancer={"num_steps": 5, "num_steps_write": 2}))
    assert (run.finished, run.records, np.loadtxt(run.output)[-1, 0]) == (False, 4, time)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("config", [DECAY, JETS], ids=["balance", "flow"])
def test_hdf5_has_what_the_text_has(config):
    h5py = pytest.importorskip("h5py")
    text, binary = (
        run_config(changed(config, advancer={"write_to": to, "num_steps_write": 4})) for to in ("txt", "h5")
    )
    assert names() == ["qbmm_state_run.dat", "qbmm_state_run.h5"]
    with h5py.File(binary.output) as file:
        assert list(file) == [f"step_{step}" for step in (*range(0, text.steps, 4), text.steps)]
        for group, line, state in zip(file.values(), np.loadtxt(text.output), text.moments, strict=True):
            assert (group["time"][()], group["time_step"][()]) == (line[0], config["advancer"]["time_step"])
            np.testing.assert_array_equal(group["state"][()], state.T, strict=True)
            np.testing.assert_array_equal(group["state"][()].ravel(), line[1:])


def test_hdf5_without_h5py(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r"write_to is h5.*headrace\[hdf5\]"):
        run_config(changed(DECAY, advancer={"write_to": "h5", "output_dir": "new"}))
    assert names() == []


def test_a_long_run_keeps_some_records_and_writes_all(monkeypatch):
    monkeypatch.setattr("headrace.moments._qbmm.run._KEPT_BYTES", 2000)
    run = run_config(changed(DECAY, advancer={"final_time": 2.1}))
    table = np.loadtxt(run.output)
    assert run.records == len(table) == 22
    np.testing.assert_array_equal(np.column_stack([run.times, run.moments]), table[[0, 8, 16, 21]])


@pytest.mark.parametrize("advancer", [{}, {"method": "RK23", "error_tol": 1e-3}], ids=["fixed", "adaptive"])
def test_a_run_that_blows_up_leaves_everything_as_it_was(advancer):
    earlier = run_config(DECAY).output.read_bytes()
    for folder in ".", "new/deeper":
        advancer = advancer | {"final_time": 50, "output_dir": folder}
        with pytest.raises(np.linalg.LinAlgError, match=r"at t = \d.*nothing was written"):
            run_config(changed(DECAY, qbmm={"governing_dynamics": "x**2"}, advancer=advancer), plot=True)
    assert names() == ["qbmm_state_run.dat"] and Path("qbmm_state_run.dat").read_bytes() == earlier


def test_too_long_a_step_of_flow_warns_once():
    with pytest.warns(ClippingWarning, match="time_step lets nodes cross") as caught:
        run = run_config(changed(JETS, advancer={"time_step": 0.05, "num_steps_write": 1}))
    assert [warning.filename for warning in caught] == [__file__]
    assert run.moments[-1, 0].sum() == pytest.approx(7.5, rel=1e-14)


@pytest.mark.parametrize(
    ("config", "section", "key", "value"),
    [
        (DECAY, "advancer", "error_tol", 1e-3),
        (DECAY, "advancer", "cfl", 0.5),
        (JETS, "advancer", "error_tol", 1e-3),
        (JETS, "qbmm", "internal_dynamics", "-x"),
    ],
)
def test_a_key_without_effect_warns(config, section, key, value):
    with pytest.warns(UserWarning, match=f"{section}.{key} has no effect"):
        run = run_config(changed(config, **{section: {key: value}}))
    np.testing.assert_array_equal(run.moments, run_config(config).moments)


def test_progress_rises_to_the_end():
    calls = []
    with hr.config(progress=lambda *call: calls.append(call)):
        run_config(changed(DECAY, advancer={"time_step": 0.25}))
    assert calls == [("stepping", done, 100) for done in (0, 25, 50, 75, 100)]


def test_a_flow_without_records_between_its_ends_shows_progress():
    calls = []
    with hr.config(progress=lambda *call: calls.append(call)):
        run_config(JETS)
    assert len(calls) > 2 and calls[-1] == ("stepping", 100, 100)


SPELLINGS = {
    "exponent": TEXT.replace("0.1", "1e-1"),
    "quoted": TEXT.replace("0.1", "'0.1'").replace(": 2", ': "2"'),
    "lists": TEXT.replace("1.0", "[1.0]").replace(" 0.5", "\n    - .5"),
    "other-names": TEXT.replace("governing", "internal").replace("internal_c", "c").replace("quadrature_", ""),
    "case": TEXT.replace("Euler", "euler"),
    "bare-dynamics": TEXT.replace('"-x"', "-x  # decay"),
    "long-dynamics": TEXT.replace('"-x"', "|\n    x\n    - 2*x"),
    "empty-values": TEXT + "  error_tol:\n  cfl: ~\ndomain:\n",
    "idle-keys": TEXT.replace("qbmm:", "qbmm:\n  flow: no\n  checks: No\n  adaptive: yes") + "  num_steps_print: 1\n",
    "tabs": TEXT.replace("  ", "\t").replace(": ", ":\t"),
    "no-break-spaces": TEXT.replace(" ", "\N{NO-BREAK SPACE}"),
    "markers": f"%YAML 1.1\n---\n{TEXT}...\n",
    "windows": f"# 1 \N{MICRO SIGN}m\n{TEXT}".replace("\n", "\r\n").encode("cp1252"),
    "utf-8-mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "one-line": yaml.safe_dump(DECAY, default_flow_style=True),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_of_one_file(name):
    run = run_text(SPELLINGS[name])
    np.testing.assert_allclose(run.moments[-1], [1, 0.9**10, 1.25 * 0.8**10], rtol=1e-13)
    assert run.output == Path("qbmm_state_case.dat")


def test_names_stay_text():
    assert run_text(TEXT + "  output_id: 007\n  output_dir: no/1.10\n").output == Path("no/1.10/qbmm_state_007.dat")
    assert Path("no/1.10/qbmm_state_007.dat").is_file()


def test_a_dictionary_may_hold_numpy_values_and_paths():
    sections = {"init_condition": {"mu": np.ones(1)}, "qbmm": {"num_quadrature_nodes": np.int8(2), "flow": np.False_}}
    run = run_config(changed(DECAY, advancer={"output_dir": Path("out")}, **sections))
    assert run.output.read_bytes() == run_config(DECAY).output.read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("final_time", "final_tme", "line 11: advancer.final_tme is an unknown key; the nearest is final_time"),
        ("  final_time", "final_time", "line 11: final_time is an unknown section; indent it under advancer"),
        ("  final_time: 1\n", "", "advancer.final_time is missing"),
        ("  time_step: 0.1\n", "", "time_step is missing; it must be a positive number, unless RK3"),
        ("time: 1\n", "time: 1\n  final_time: 2", "line 12: advancer.final_time is also on line 11"),
        ("nodes: 2", "nodes: 2\n  num_nodes: 3", "line 8: qbmm.num_nodes is another name"),
        ("0.1", "0.l", "line 10: advancer.time_step is '0.l'; it must be a positive number"),
        ("time: 1", "time: 1,000", "final_time is '1,000'.*may mark decimals or thousands"),
        ("0.1", "-0.1", "time_step is '-0.1'"),
        ("0.1", ".nan", "time_step is '.nan'"),
        ("0.1", "1e-12", "final_time is 1e\\+12 steps away"),
        ("time: 1", "time: .inf", "final_time is '.inf'"),
        ("time: 1", "time: 1\n  num_steps: 10.000", "num_steps is '10.000'; it must be a whole number"),
        ("time: 1", "time: 1\n  output_id: ../up", "output_id is '../up'; it must be a name without slashes"),
        ("time: 1", "time: 1\n  output_dir: case.yaml", "output_dir is 'case.yaml'.*a file has that name"),
        ("time: 1", 'time: 1\n  output_dir: "C:\\new"', "output_dir is .*it must be the name of a folder"),
        ("time: 1", "time: 1\n  project: maybe", "project is 'maybe'; it must be yes or no"),
        ("Euler", "RK4", "one of Euler, RK2, RK3, RK23"),
        ("nodes: 2", "nodes: 2.5", "num_quadrature_nodes is '2.5'"),
        ("nodes: 2", "nodes: 1", "from 2 to 16 for hyqmom with 1 coordinate"),
        ("nodes: 2", "nodes: 2\n  method: chyqmom", "hyqmom or qmom for 1 coordinate"),
        ("coords: 1", "coords: 3", "1 or 2 without flow"),
        ("1.0", "[1, 0]", r"mu is \[1, 0\]; it must be one number"),
        ("1.0", "1e200", "init_condition has moments beyond"),
        ("0.5", "-0.5", "sigma is '-0.5'; it must be zero or more"),
        ('"-x"', "-k*x", r"line 5: qbmm.governing_dynamics cannot be used.*\bk\b"),
        ('"-x"', "-xdot", "governing_dynamics cannot be used.*xdot"),
        ('"-x"', "open('made', 'w')", "governing_dynamics cannot be used"),
        ('"-x"', "!!python/object/apply:os.mkdir [made]", "line 5: the tag !!python/object/apply:os.mkdir is not read"),
        ('"-x"', '"-x', "not valid YAML.*on line 5"),
        ("  mu", "\tmu", "not valid YAML .line 2 is indented with a tab"),
        ('"-x"', "-x\x07", "line 5: YAML allows no control characters"),
        ('"-x"', "&self [*self]", r"governing_dynamics is \[\[\]\]"),
        pytest.param('"-x"', "[" * 5000, "nested too deeply", id="deep"),
        pytest.param(TEXT, "", "has no sections", id="empty"),
        pytest.param(TEXT, "t,m0\n0,1\n", "has no sections", id="table"),
        pytest.param(TEXT, "\x00\x01\x02" * 9, "is not text", id="binary"),
        pytest.param(TEXT, "#" * 10**5, "more than 30,000 bytes", id="long"),
    ],
)
def test_a_bad_file_is_refused_before_any_work(old, new, message):
    assert TEXT.count(old) == 1
    with pytest.raises(ValueError, match=f"^case.yaml.*{message}"):
        run_text(TEXT.replace(old, new))
    assert names() == ["case.yaml"]


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"qbmm": {"flow": False}}, "domain.flow contradicts qbmm.flow"),
        ({"qbmm": {"method": "qmom"}}, "hyqmom for flow"),
        ({"qbmm": {"num_nodes": 4}}, "qbmm.num_nodes is 4; it must be 2 or 3"),
        ({"domain": {"num_points": 9}}, "num_points is 9"),
        ({"domain": {"num_points": None}}, "num_points is missing"),
        ({"domain": {"num_dim": 2}}, "call hr.moments.flow"),
        ({"domain": {"grid_extents": [1, 0]}}, "the left and the right end"),
        ({"domain": {"grid_extents": 1}}, "the left and the right end"),
        ({"advancer": {"cfl": 1}}, "cfl is 1; it must be a positive number up to 0.9"),
        ({"advancer": {"final_time": True}}, "final_time is True"),
    ],
)
def test_a_bad_flow_is_refused(sections, message):
    with pytest.raises(ValueError, match=f"^moments.run_config: .*{message}"):
        run_config(changed(JETS, **sections))


def test_a_grid_beyond_memory_is_refused(monkeypatch):
    monkeypatch.setattr("headrace.io.room.memory_room", lambda: 1000)
    with pytest.raises(MemoryError, match=r"num_points is 1,000,000,000, which needs 240,000,000,000 bytes.* 1,000;"):
        run_config(changed(JETS, domain={"num_points": 1e9}))


def test_an_output_beyond_the_disk_is_refused(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(ValueError, match="26 records of 200 numbers, which need 20,800 bytes of disk"):
        run_config(changed(JETS, advancer={"num_steps_write": 1}))
    assert names() == []


def test_steps_that_adapt_stop_at_the_limit_of_records(monkeypatch):
    monkeypatch.setattr("headrace.moments._qbmm.size.MOST_RECORDS", 5)
    with pytest.raises(ValueError, match="at least 6 records of 3 numbers, and the limits are 5 records"):
        run_config(changed(DECAY, advancer={"method": "RK23", "error_tol": 1e-9}))
    assert names() == []


def test_a_configuration_is_a_path_or_a_dictionary():
    with pytest.raises(ValueError, match="config is a list"):
        run_config([DECAY])
    with pytest.raises(FileNotFoundError):
        run_config("absent.yaml")


def test_brackets_in_comments_are_not_nesting():
    assert run_text("# x in [0, 1)\n" * 101 + TEXT).moments.tolist() == run_text(TEXT).moments.tolist()
