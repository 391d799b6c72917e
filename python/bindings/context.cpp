// A call's context, whose results come from the caller's array library.
#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "headrace/context.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using Progress = std::function<void(std::string_view, Index, Index)>;

/// The core copies and drops its pointers without the GIL.
template <class T>
std::shared_ptr<T> shared_without_gil(T value) {
  return {new T(std::move(value)), [](T* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

/// Both functions take a shape and the name of a type.
struct Allocators {
  nb::object on_host;  ///< Gives a NumPy array.
  nb::object on_gpu;   ///< Gives an array, and either its address or what DLPack makes of it.
  nb::list results;
  /// Kept to the end of the call: the caller's library does not know of the other streams that may be using it.
  nb::list captured;

  Array allocate(nb::list& keeper, const Shape& shape, DType dtype, Device device) const {
    const nb::gil_scoped_acquire gil;
    const nb::object extents = nb::steal(PyTuple_New(shape.size()));
    for (int axis = 0; axis < shape.size(); ++axis) {
      PyTuple_SetItem(extents.ptr(), axis, nb::int_(shape[axis]).release().ptr());
    }
    const nb::object made = (device.is_gpu() ? on_gpu : on_host)(extents, name_of(dtype));
    const nb::object array = device.is_gpu() ? nb::object(made[0]) : made;
    keeper.append(array);
    const nb::object handle = device.is_gpu() ? nb::object(made[1]) : made;
    if (device.is_gpu() && !nb::isinstance<nb::int_>(handle)) return share(nb::cast<AnyArray>(handle));
    return {ArrayView(address_of(handle), dtype, shape, device), shared_without_gil(array)};
  }
};

Context make_context(const std::optional<std::vector<std::string>>& devices, std::optional<Index> memory,
                     std::optional<int> threads, int streams, std::optional<Progress> progress, std::uintptr_t stream,
                     bool wait, nb::object on_host, nb::object on_gpu, nb::list results) {
  Context context{.devices = devices ? std::vector<Device>() : default_devices()};
  for (const std::string& name : devices.value_or(std::vector<std::string>())) {
    context.devices.push_back(Device::parse(name));
  }
  context.memory = memory;
  context.threads = threads;
  context.streams = streams;
  context.stream = reinterpret_cast<void*>(stream);  // NOLINT(performance-no-int-to-ptr): how Python holds a stream
  context.wait = wait;
  context.progress = std::move(progress).value_or(nullptr);
  context.canceled = [] {
    hear_interpreter();
    return false;
  };
  const bool has_gpu = !on_gpu.is_none();
  const auto python = shared_without_gil(Allocators{std::move(on_host), std::move(on_gpu), std::move(results)});
  context.allocate = [python](const Shape& shape, DType dtype, Device device) {
    return python->allocate(python->results, shape, dtype, device);
  };
  if (!has_gpu) return context;
  context.allocate_captured = [python](const Shape& shape, DType dtype, Device device) {
    return python->allocate(python->captured, shape, dtype, device);
  };
  return context;
}

}  // namespace

void* address_of(nb::handle memory) {
  if (nb::isinstance<nb::int_>(memory)) return PyLong_AsVoidPtr(memory.ptr());
  Py_buffer buffer;
  if (PyObject_GetBuffer(memory.ptr(), &buffer, PyBUF_WRITABLE) != 0) throw nb::python_error();
  void* const address = buffer.buf;
  PyBuffer_Release(&buffer);
  return address;
}

void bind_context(nb::module_& module) {
  const nb::class_<Context> opaque(module, "Context");
  module.def("make_context", &make_context, "devices"_a.none(), "memory"_a.none(), "threads"_a.none(), "streams"_a,
             "progress"_a.none(), "stream"_a, "wait"_a, "on_host"_a, "on_gpu"_a.none(), "results"_a);
  module.def(
      "concurrently",
      [](const AnyArray& beside, const std::vector<std::function<void(const Context&)>>& calls,
         const Context& context) { concurrently(view(beside).device, calls, context); },
      "beside"_a, "calls"_a, "context"_a, WithoutGil());
  module.def("parse_bytes", &parse_bytes, "text"_a);
  module.def("device_name", [](std::string_view text) { return Device::parse(text).name(); }, "text"_a);
}

}  // namespace hr::python
