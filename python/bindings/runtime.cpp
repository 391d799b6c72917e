#include <nanobind/stl/complex.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cerrno>
#include <cstring>

#include "bindings.h"
#include "headrace/headrace.h"

namespace hr::python {
namespace {

using namespace nb::literals;

DType dtype_from(nb::dlpack::dtype dtype) {
  if (dtype == nb::dtype<float>()) return DType::float32;
  if (dtype == nb::dtype<double>()) return DType::float64;
  if (dtype == nb::dtype<Index>()) return DType::int64;
  if (dtype == nb::dtype<std::int32_t>()) return DType::int32;
  if (dtype == nb::dtype<std::complex<float>>()) return DType::complex64;
  if (dtype == nb::dtype<std::complex<double>>()) return DType::complex128;
  if (dtype == nb::dtype<std::uint8_t>()) return DType::uint8;
  throw InputError("an array is not of float32, float64, complex64, complex128, int32 or int64; convert it.");
}

Device device_from(const AnyArray& array) {
  const int type = array.device_type();
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return Device::cpu();
  if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value)
    return Device::cuda(array.device_id());
  throw InputError("an array is neither on the host nor on a CUDA device; move it.");
}

template <class Framework>
nb::ndarray<Framework> lend(const Array& array) {
  const std::array dtypes{nb::dtype<float>(),
                          nb::dtype<double>(),
                          nb::dtype<Index>(),
                          nb::dtype<std::int32_t>(),
                          nb::dtype<std::complex<float>>(),
                          nb::dtype<std::complex<double>>(),
                          nb::dtype<std::uint8_t>()};
  const std::vector<std::size_t> shape(array.shape.begin(), array.shape.end());
  const nb::capsule owner(new Array(array), [](void* held) noexcept { delete static_cast<Array*>(held); });
  return {array.data,
          shape.size(),
          shape.data(),
          owner,
          array.strides.begin(),
          dtypes.at(static_cast<std::size_t>(array.dtype)),
          array.device.is_gpu() ? nb::device::cuda::value : nb::device::cpu::value,
          array.device.index};
}

void set_error(PyObject* type, const char* text) {
  // A message may quote bytes of a damaged file.
  const nb::object message =
      nb::steal(PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace"));
  PyErr_SetObject(type, message.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const IndexError& error) {
    set_error(PyExc_IndexError, error.what());
  } catch (const InputError& error) {
    set_error(PyExc_ValueError, error.what());
  } catch (const MemoryError& error) {
    set_error(PyExc_MemoryError, error.what());
  } catch (const NumericalError& error) {
    set_error(nb::module_::import_("numpy.linalg").attr("LinAlgError").ptr(), error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
  }
}

void bind_info(nb::module_& module) {
  nb::class_<GpuInfo>(module, "GpuInfo")
      .def_prop_ro("device", [](const GpuInfo& gpu) { return gpu.device.name(); })
      .def_ro("name", &GpuInfo::name)
      .def_ro("memory", &GpuInfo::memory)
      .def_ro("capability", &GpuInfo::capability);
  nb::class_<Info>(module, "Info")
      .def_ro("version", &Info::version)
      .def_ro("simd", &Info::simd)
      .def_ro("simd_targets", &Info::simd_targets)
      .def_ro("blas", &Info::blas)
      .def_ro("threads", &Info::threads)
      .def_ro("gpus", &Info::gpus)
      .def_ro("gpu_status", &Info::gpu_status);
  module.def("info", &info, WithoutGil());
  module.def("set_simd_target", &set_simd_target, "name"_a);
}

}  // namespace

ArrayView view(const AnyArray& array) {
  ArrayView result(const_cast<void*>(array.data()), dtype_from(array.dtype()),
                   Shape(std::span(array.shape_ptr(), array.ndim())), device_from(array));
  for (int axis = 0; axis < result.ndim(); ++axis) result.strides[axis] = array.stride(axis);
  return result;
}

Array share(const AnyArray& array) { return {view(array), std::make_shared<AnyArray>(array)}; }

Matrix share(const AnyMatrix& matrix) {
  if (const auto* dense = std::get_if<AnyArray>(&matrix)) return share(*dense);
  const auto& [data, indices, indptr, width] = std::get<1>(matrix);
  Matrix sparse = share(data);
  sparse.indices = share(indices);
  sparse.indptr = share(indptr);
  sparse.width = width;
  return sparse;
}

nb::ndarray<nb::array_api> to_dlpack(const Array& array) { return lend<nb::array_api>(array); }
nb::ndarray<nb::numpy> to_numpy(const Array& array) { return lend<nb::numpy>(array); }

void bind_runtime(nb::module_& module) {
  nb::register_exception_translator(translate);
  watch_interpreter();
  bind_info(module);
  nb::class_<MemoryUsage>(module, "MemoryUsage")
      .def(nb::init<>())
      .def("peak", &MemoryUsage::peak)
      .def_static("held", &MemoryUsage::held);
  module.def("host_memory_size", &host_memory_size);
  module.def("empty_cache", &empty_cache, WithoutGil());
  module.def("recycled_bytes", [](Index count) { return to_numpy(recycled_empty({count}, DType::uint8)); }, "count"_a);
  module.def("pinned_words", [](Index count) { return to_numpy(pinned_empty({count}, DType::int64)); }, "count"_a);

  nb::class_<ModelFile>(module, "ModelFile")
      .def_ro("kind", &ModelFile::kind)
      .def_rw("metadata", &ModelFile::metadata)
      .def("save", &ModelFile::save, "path"_a, WithoutGil())
      .def_static("load", &ModelFile::load, "path"_a, WithoutGil())
      .def("to_bytes",
           [](const ModelFile& file) {
             const std::string bytes = file.to_bytes();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_static(
          "from_bytes",
          [](const nb::bytes& bytes) {
            return ModelFile::from_bytes({bytes.c_str(), bytes.size()}, "the pickled model");
          },
          "bytes"_a);
}

}  // namespace hr::python
