// One device's share of the work on a chunk of a batch.
#pragma once

#include <memory>

#include "headrace/eigh.h"
#include "runtime/executor.h"

namespace hr {
class Call;
}

namespace hr::linalg::spectral {

/// What to decompose, and how. Here and below, arrays are on the device and have three axes: the batch, rows and
/// columns. A vector is one row. Outputs are in C order.
struct Request {
  ArrayView a, basis;
  ArrayView status, sweeps, residual, method;
  bool upper = false;
  Sort sort = Sort::ascending;
  Index first = 0, last = 0;
  bool jacobi = false;
  double tol = 0;
  int max_sweeps = 0;
};

/// A `Function`, or an inverse root, whose `exponent` is -1 / p.
struct Mapping {
  enum class Kind : std::uint8_t { power, log, exp, clipped_root, shifted_root };
  Kind kind = Kind::power;
  double exponent = 1;
  double eps = 0;
  double rcond = -1;  ///< Negative for none.
};

struct Gradients {
  ArrayView w, v, grad_w, grad_v;
  double gap_tol = 0;
};

class Engine : public Interface {
 public:
  /// The working memory of `eigh` without a basis.
  virtual Index solver_bytes(DType dtype, Index count, Index n, bool jacobi, bool vectors) const = 0;

  /// `v` may be absent.
  virtual void eigh(const Request& request, const ArrayView& w, const ArrayView& v) = 0;
  virtual void function(const Request& request, const Mapping& f, const ArrayView& out) = 0;
  virtual void function_backward(const Request& request, const Mapping& f, const ArrayView& grad_x,
                                 const ArrayView& out) = 0;
  virtual void eigh_backward(const Gradients& gradients, const ArrayView& out) = 0;

  /// Copies matrices `first` and on, from an array with any number of batch axes.
  virtual void gather(const ArrayView& from, Index first, const ArrayView& out) = 0;
  /// Waits for the device, and says whether any status is not zero.
  virtual bool has_faults(const ArrayView& status) = 0;
};

std::unique_ptr<Engine> make_engine(Call& call, Executor& device);
std::unique_ptr<Engine> make_cpu_engine(Call& call);
extern "C" Engine* headrace_cuda_eigh(Executor& device);

/// Beside its matrices, an algorithm above the solver takes no more than this for each.
constexpr Index vector_bytes(Index n) { return 32 * n + 96; }

}  // namespace hr::linalg::spectral
