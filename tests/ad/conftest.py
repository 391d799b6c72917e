import pytest

import headrace as hr

pytest.register_assert_rewrite("jets", "merges", "plans")


@pytest.fixture
def here(main_device):
    """Arrays with derivatives compute on each processor in turn."""
    with hr.config(device=main_device):
        yield main_device


@pytest.fixture
def everywhere(device, request):
    """And on every SIMD target."""
    if request.node.callspec.params["device"] == "cuda-portable":
        pytest.skip("there is one family of GPU kernels")
    with hr.config(device=device):
        yield device
