"""Arrays of NumPy, torch, CuPy and JAX: into the core without a copy, and back in the caller's type.

A library is looked up in ``sys.modules`` and never imported: whoever holds one of its arrays has done that.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

AnyArray: TypeAlias = Any
"""An array of any of the four libraries, or whatever NumPy can convert."""
Allocator: TypeAlias = Callable[[Any, str], Any]
"""Takes a shape and the name of a type."""

_TYPES = {"torch": "Tensor", "cupy": "ndarray", "jax": "Array"}
_DLPACK_CUDA = (2, 13)  # Device memory, and managed memory.
_LEGACY_STREAM = 1  # DLPack's name for the default stream, which CUDA itself calls 0.
_FLOAT64 = np.dtype(np.float64)
_LIBRARIES: dict[type, str] = {np.ndarray: "numpy", type(None): "numpy"}  # A call asks a dozen times.


def library_of(value: object) -> str:
    if known := _LIBRARIES.get(type(value)):
        return known
    for name, type_name in _TYPES.items():
        if isinstance(value, getattr(sys.modules.get(name), type_name, ())):
            return _LIBRARIES.setdefault(type(value), name)
    return "numpy"


def on_gpu(value: AnyArray) -> bool:
    library = library_of(value)
    return bool(value.is_cuda) if library == "torch" else library != "numpy" and is_gpu_capsule(value)


def is_gpu_capsule(value: AnyArray) -> bool:
    """Of anything that speaks DLPack."""
    return value.__dlpack_device__()[0] in _DLPACK_CUDA


def is_sparse(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return False
    if library_of(value) == "torch":
        return value.layout is not sys.modules["torch"].strided and str(value.layout).startswith("torch.sparse")
    return hasattr(type(value), "nnz")


def is_masked(value: object) -> bool:
    """Whether it has masked elements. Asking NumPy outright would import numpy.ma, which takes up to 0.1 s."""
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray) and bool(np.ma.is_masked(value))


def current_stream(value: AnyArray) -> int:
    """The stream on which the caller is ordering work on this GPU array."""
    library = library_of(value)
    if library == "torch":
        torch = sys.modules["torch"]
        # What torch's own compiler calls. The public way builds a Stream, which takes as long as a launch.
        if raw := getattr(torch._C, "_cuda_getCurrentRawStream", None):
            return int(raw(value.get_device()))
        return int(torch.cuda.current_stream(value.device).cuda_stream)
    if library == "cupy":
        return int(sys.modules["cupy"].cuda.get_current_stream(value.device.id).ptr)
    return 0


def export(value: AnyArray, stream: int, owner: AnyArray = None) -> AnyArray:
    """What the core takes. A GPU array's own library makes `stream` wait for its contents.

    `owner` is an array whose current stream that is.
    """
    if value is None or isinstance(value, np.ndarray):
        return value
    if library_of(value) == "torch":
        if owner is value or (library_of(owner) == "torch" and owner.get_device() == value.get_device()):
            return sys.modules["torch"].utils.dlpack.to_dlpack(value)  # Nothing to wait for, and ten times as fast.
        with sys.modules["torch"].cuda.device(value.device):
            return value.__dlpack__(stream=stream or _LEGACY_STREAM)
    if library_of(value) == "cupy":
        with value.device:
            return value.__dlpack__(stream=stream or _LEGACY_STREAM)
    return value.__dlpack__(stream=stream or _LEGACY_STREAM)


def export_finished(value: AnyArray) -> AnyArray:
    """As `export`, for any stream: it waits until the contents are there."""
    library = library_of(value)
    if library == "torch":
        sys.modules["torch"].cuda.current_stream(value.device).synchronize()
    elif library == "cupy":
        sys.modules["cupy"].cuda.get_current_stream(value.device.id).synchronize()
    elif library == "jax":
        value.block_until_ready()
    return export(value, 0)


def to_numpy(value: AnyArray) -> NDArray[Any]:
    """On the host; a copy only if it must be."""
    library = library_of(value)
    if library == "torch":
        value = value.detach().cpu().resolve_conj().resolve_neg()
        return np.asarray((value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy())
    return np.asarray(value.get() if library == "cupy" else value)


def dtype_name(value: AnyArray) -> str:
    return _name_of(value.dtype)


@functools.lru_cache(maxsize=64)
def _name_of(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _float_type(name: str, dtype: str, complex_too: bool = False) -> str:
    if "complex" in dtype:
        if complex_too:
            return "complex64" if dtype in ("complex32", "complex64") else "complex128"
        raise ValueError(f"{name} is {dtype}. Complex data not supported; pass real and imaginary parts as columns.")
    return "float32" if "float" in dtype and dtype not in ("float64", "float128") else "float64"


def _host_floats(name: str, value: AnyArray, complex_too: bool = False) -> NDArray[Any]:
    if is_masked(value):
        place = ", ".join(map(str, np.argwhere(np.ma.getmaskarray(value))[0]))
        raise ValueError(f"{name}[{place}] is masked; drop the row or fill the value in.")
    try:
        array = to_numpy(value)
        if array.dtype.kind in "mM" or array.dtype.names:
            raise ValueError(f"its type is {array.dtype}")
        if array.dtype.kind == "O" and hasattr(value, "isna"):  # pandas's own missing value is no float.
            array = np.where(np.asarray(value.isna()), np.nan, array)
    except ValueError as error:
        raise ValueError(f"{name} is not an array of numbers: {error}.") from None
    dtype = _float_type(name, array.dtype.name, complex_too)
    try:
        array = array.astype(dtype, copy=False)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} is not an array of numbers: {error}.") from None
    return array if is_regular(array) else array.copy()


def is_regular(array: NDArray[Any]) -> bool:
    """Whether the core can address the elements where they lie."""
    flags = array.flags
    if flags.carray:
        return array.dtype.isnative
    has_whole_steps = flags.c_contiguous or not any(step % array.itemsize for step in array.strides)
    return has_whole_steps and flags.aligned and array.dtype.isnative


def is_ready(value: AnyArray) -> bool:
    """A quick test for the usual arrays of floats, which the core takes as they are."""
    if type(value) is np.ndarray:
        return value.dtype.char in "fd" and is_regular(value)
    library = _LIBRARIES.get(type(value))
    if library == "torch":
        torch = sys.modules["torch"]
        is_plain = value.is_cuda and value.layout is torch.strided and not (value.requires_grad or value.is_neg())
        return bool(is_plain and (value.dtype is torch.float64 or value.dtype is torch.float32))
    return library == "cupy" and value.dtype.char in "fd"


def floats(name: str, value: AnyArray, *, complex_too: bool = False) -> AnyArray:
    """As float32 or float64, where it lies: a NumPy array on the host, the library's own on a GPU."""
    if (type(value) is np.ndarray and value.dtype is _FLOAT64 and value.flags.carray) or is_ready(value):
        return value
    if value is None:
        raise ValueError(f"{name} is None; it must be an array.")
    if is_sparse(value):
        raise ValueError(f"{name} is sparse; it must be a dense array.")
    if not on_gpu(value):
        return _host_floats(name, value, complex_too)
    return convert(value, _float_type(name, dtype_name(value), complex_too))


def writable(name: str, value: AnyArray, dtypes: tuple[str, ...] = ("float32", "float64")) -> AnyArray:
    """An array of one of these types for the core to change in place."""
    library = library_of(value)
    if library == "jax" or is_sparse(value) or (library == "numpy" and not isinstance(value, np.ndarray)):
        raise ValueError(f"{name} is a {type(value).__name__}, which cannot be written in place.")
    if dtype_name(value) not in dtypes:
        raise ValueError(f"{name} is {value.dtype}; it must be {' or '.join(dtypes)}.")
    if library == "torch" and value.is_neg():
        raise ValueError(f"{name} is a negated view, which cannot be written in place.")
    if on_gpu(value):
        return value.detach() if library == "torch" else value
    array = _host_floats(name, value) if is_masked(value) else to_numpy(value)
    if not (array.flags.writeable and is_regular(array)):
        raise ValueError(f"{name} is read-only or misaligned; give a writable array.")
    return array


def convert(value: AnyArray, dtype: str) -> AnyArray:
    """In another type, where it lies."""
    if library_of(value) == "torch":
        if value.requires_grad or value.is_neg() or value.is_conj():
            value = value.detach().resolve_conj().resolve_neg()
        return value if dtype_name(value) == dtype else value.to(getattr(sys.modules["torch"], dtype))
    if library_of(value) == "jax" and not sys.modules["jax"].config.jax_enable_x64:
        dtype = "complex64" if "complex" in dtype else "float32"
    return value if dtype_name(value) == dtype else value.astype(dtype)


def contiguous(value: AnyArray) -> AnyArray:
    """In C order, where it lies."""
    library = library_of(value)
    if library == "torch":
        return value.contiguous()
    return value if library == "jax" else sys.modules[library].asarray(value, order="C")


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """For an array that the core shares."""
    array.flags.writeable = False
    return array


def empty_like(like: AnyArray, shape: Sequence[int], dtype: str) -> AnyArray:
    """From the library of the GPU array `like`, on its device."""
    library = library_of(like)
    module = sys.modules[library]
    if library == "torch":
        wanted = getattr(module, dtype)
        if type(like) is module.Tensor and like.dtype is wanted and like.layout is module.strided:
            return like.new_empty(shape)  # Which has fewer arguments to parse.
        return module.empty(shape, dtype=wanted, device=like.device)
    if library == "cupy":
        with like.device:
            return module.empty(shape, dtype)
    # JAX has no writable arrays; a fresh buffer that nothing has read yet is as good.
    return module.numpy.zeros(shape, dtype, device=like.device).block_until_ready()


def gpu_allocator(like: AnyArray, stream: int, owner: AnyArray) -> Allocator:
    """Gives `empty_like` arrays, each with what the core takes for it. `stream` and `owner` are as for `export`."""

    def by_address(shape: Sequence[int], dtype: str) -> tuple[AnyArray, int]:
        array = like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
        return array, array.data_ptr()

    def by_dlpack(shape: Sequence[int], dtype: str) -> tuple[AnyArray, AnyArray]:
        array = empty_like(like, shape, dtype)
        return array, export(array, stream, owner)

    is_plain_tensor = like is owner and type(like) is getattr(sys.modules.get("torch"), "Tensor", None)
    return by_address if is_plain_tensor else by_dlpack


def fills_new_arrays(like: AnyArray) -> bool:
    """Whether `empty_like` queues a kernel that writes to its result."""
    return library_of(like) == "torch" and bool(sys.modules["torch"].are_deterministic_algorithms_enabled())


def like(model: AnyArray, array: NDArray[Any]) -> AnyArray:
    """A host array in the type, and on the device, of `model`."""
    library = library_of(model)
    if library == "numpy" or array.dtype.kind not in "biufc":
        return array
    module = sys.modules[library]
    if library == "torch":
        return module.from_numpy(array).to(model.device)
    if library == "cupy":
        with model.device:
            return module.asarray(array)
    return module.device_put(array, next(iter(model.devices())))
