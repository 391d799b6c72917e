// The engine that a backend makes. Beyond steps.h, a backend has `solver_bytes<T>` and `has_faults`.
#pragma once

#include "linalg/eigh/functions.h"

namespace hr::linalg::spectral {

template <class Backend>
class EngineOn final : public Engine {
 public:
  explicit EngineOn(const Backend& backend) : backend_(backend) {}

  Index solver_bytes(DType dtype, Index count, Index n, bool jacobi, bool vectors) const override {
    return with_number_type(dtype, [&]<class T>(T) {
      return backend_.template solver_bytes<T>(count, static_cast<int>(n), jacobi, vectors);
    });
  }

  void eigh(const Request& request, const ArrayView& w, const ArrayView& v) override {
    with_number_type(request.a.dtype, [&]<class T>(T) { decompose(backend_, request, w.as<RealOf<T>>(), v.as<T>()); });
  }

  void function(const Request& request, const Mapping& f, const ArrayView& out) override {
    with_number_type(out.dtype, [&]<class T>(T) { apply_function(backend_, request, f, Stack<T>(out)); });
  }

  void function_backward(const Request& request, const Mapping& f, const ArrayView& grad_x,
                         const ArrayView& out) override {
    with_number_type(
        out.dtype, [&]<class T>(T) { differentiate_function(backend_, request, f, Stack<T>(grad_x), Stack<T>(out)); });
  }

  void eigh_backward(const Gradients& gradients, const ArrayView& out) override {
    with_number_type(out.dtype, [&]<class T>(T) { differentiate_eigh(backend_, gradients, Stack<T>(out)); });
  }

  void gather(const ArrayView& from, Index first, const ArrayView& out) override {
    with_number_type(out.dtype, [&]<class T>(T) { spectral::gather<T>(backend_, from, first, out); });
  }

  bool has_faults(const ArrayView& status) override { return backend_.has_faults(status); }

 private:
  Backend backend_;
};

}  // namespace hr::linalg::spectral
