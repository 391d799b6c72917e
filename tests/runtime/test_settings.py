"""``hr.config``, ``hr.info``, the environment, and the choice of device."""

import os
import threading

import numpy as np
import pytest

import headrace as hr
from headrace import _core
from support import PREDICTION, assert_none, least_budget, random_products, regression, run_python

ABSENT_GPU = "cuda:63"


def product(**options):
    case = random_products("gaussian", 263, 137, 9, 3)
    return case.kernel.mmv(case.X, case.Z, case.v, **options)


def test_info_describes_this_machine():
    info = hr.info()
    assert info.version == hr.__version__
    assert info.simd in info.simd_targets
    assert info.blas
    assert info.threads >= 1
    assert info.gpus or info.gpu_status


def test_info_describes_each_gpu(main_gpu):
    for gpu in hr.info().gpus:
        assert gpu.name
        assert gpu.capability >= 80
        assert gpu.memory > 2**30
        assert product(device=gpu.device).shape == (263, 3)


def test_each_simd_target_can_be_chosen_and_the_default_restored():
    default = hr.info()
    try:
        for target in default.simd_targets:
            _core.set_simd_target(target)
            assert hr.info().simd == target
        with pytest.raises(ValueError, match="abacus"):
            _core.set_simd_target("abacus")
    finally:
        _core.set_simd_target("")
    assert (hr.info().simd, hr.info().simd_targets) == (default.simd, default.simd_targets)


def test_an_absent_gpu_is_an_error_and_not_a_fallback():
    with pytest.raises(RuntimeError, match=r"cuda|GPU"):
        product(device=ABSENT_GPU)
    with pytest.raises(RuntimeError, match=r"cuda|GPU"):
        regression().fit(np.float32, device=ABSENT_GPU)


def test_with_every_gpu_hidden_auto_computes_and_cuda_fails():
    script = """
        import headrace as hr

        print(len(hr.info().gpus), hr.pinned_empty((2, 3), "float32").shape, hr.kernel.Linear()([[2]], [[3]])[0, 0])
        try:
            hr.kernel.Linear()([[2]], [[3]], device="cuda")
        except RuntimeError:
            print("refused")
    """
    assert run_python(script, CUDA_VISIBLE_DEVICES="", HEADRACE_DEVICE="auto") == "0 (2, 3) 6.0\nrefused"


@pytest.mark.parametrize(
    "choice", ["tpu", "cuda:x", "cuda:-1", "cuda:0x", [], ["cpu", "auto"], ["cpu"] * 65], ids=range(7)
)
def test_bad_devices(choice):
    with pytest.raises(ValueError, match="device"):
        product(device=choice)


def test_a_list_of_one_device(main_device):
    np.testing.assert_array_equal(product(device=[main_device]), product(device=main_device))


def test_the_call_wins_over_config_and_config_over_the_environment(monkeypatch):
    expected = product(device="cpu")
    monkeypatch.setenv("HEADRACE_DEVICE", ABSENT_GPU)
    with pytest.raises(RuntimeError):
        product()
    np.testing.assert_array_equal(product(device="cpu"), expected)
    with hr.config(device="cpu"):
        np.testing.assert_array_equal(product(), expected)
        with pytest.raises(RuntimeError):
            product(device=ABSENT_GPU)


def test_config_nests_and_is_undone_by_an_exception():
    with hr.config(device="cpu"):
        with pytest.raises(MemoryError), hr.config(memory=1), hr.config(threads=1):
            product()
        product()
        with hr.config(memory=1):
            product(memory="1GB")
            with pytest.raises(MemoryError):
                regression().fit(np.float32)


def test_config_in_one_thread_leaves_the_others_alone():
    entered, done = threading.Event(), threading.Event()

    def hold():
        with hr.config(memory=1):
            entered.set()
            done.wait()

    holder = threading.Thread(target=hold)
    holder.start()
    try:
        assert entered.wait(30)
        product(device="cpu")
    finally:
        done.set()
        holder.join()


@pytest.mark.parametrize(
    ("unit", "size"), [("KB", 1e3), ("KiB", 2**10), ("MB", 1e6), ("MiB", 2**20), ("GB", 1e9), ("GiB", 2**30)]
)
def test_units_of_memory(unit, size):
    least = least_budget(lambda memory: product(device="cpu", memory=memory))
    product(device="cpu", memory=f"{1.01 * least / size:.12f}{unit}")
    with pytest.raises(MemoryError):
        product(device="cpu", memory=f"{0.99 * least / size:.12f}{unit}")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("memory", "plenty"),
        ("memory", "2 parsecs"),
        ("memory", "-1GB"),
        ("memory", -1),
        ("threads", -1),
        ("streams", -1),
    ],
)
def test_bad_settings(option, value):
    with pytest.raises(ValueError, match=option), hr.config(**{option: value}):
        product(device="cpu")


@pytest.mark.parametrize("threads", [1, 3, 7])
def test_any_number_of_threads(main_device, dtype, threads):
    case = regression(n=2053, m=257)
    with hr.config(threads=threads):
        for shape in [(3001, 2053, 28, 1), (2, 257, 28, 5)]:
            assert_none(random_products("gaussian", *shape).faults(dtype, device=main_device))
        assert case.error(case.fit(dtype, device=main_device), dtype) <= PREDICTION[dtype]


@pytest.mark.parametrize("streams", [1, 2, 5])
def test_any_number_of_streams(main_device, streams):
    case = random_products("gaussian", 50021, 67, 62, 2)
    with hr.config(streams=streams):
        assert_none(case.faults(np.float32, device=main_device, memory=case.X.nbytes // 2))


def test_threads_follow_openmp_and_affinity(monkeypatch):
    report = "import headrace; print(headrace.info().threads)"
    assert run_python(report, OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="") == "1"
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    confine = "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}); "
    assert run_python(confine + report, CUDA_VISIBLE_DEVICES="") == "1"


@pytest.mark.parametrize(("text", "count"), [("3", 3), (" 5,2", 5), ("99999", 1024), ("", 0), ("0", 0), ("all", 0)])
def test_threads_do_not_follow_another_librarys_setting(text, count):
    """torch sets OpenMP's count in the thread that calls it, and in no other."""
    script = """
        import ctypes, headrace
        ctypes.CDLL("libgomp.so.1").omp_set_num_threads(777)
        print(headrace.info().threads)
    """
    threads = run_python(script, OMP_NUM_THREADS=text, OPENBLAS_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
    assert int(threads) == (count or len(os.sched_getaffinity(0)))


@pytest.mark.parametrize("work", ["product", "fit"])
def test_progress_goes_to_a_callable(main_device, capfd, work):
    reports = []
    with hr.config(device=main_device, progress=lambda *report: reports.append(report)):
        if work == "fit":
            regression().fit(np.float32)
        else:
            product()
    assert reports
    for stage, done, total in reports:
        assert isinstance(stage, str)
        assert stage
        assert 0 <= done <= total
    assert capfd.readouterr() == ("", "")


def test_progress_true_prints_to_standard_error(capfd):
    with hr.config(progress=True):
        regression().fit(np.float32, device="cpu")
    printed = capfd.readouterr()
    assert printed.err
    assert not printed.out
