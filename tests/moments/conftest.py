import pytest

pytest.register_assert_rewrite("cells", "reference")


def pytest_collection_modifyitems(items):
    """Moments have one family of GPU kernels."""
    items[:] = [item for item in items if not (item.path.parent.name == "moments" and "cuda-portable" in item.name)]
