#include "kernel/diagnosis.h"

#include <cmath>

#include "kernel/pairs.h"
#include "kernel/settings.h"
#include "kernel/source.h"
#include "runtime/checks.h"

namespace hr::kernel {
namespace {

double norm_of(const SparsePoints& x, Index i) { return std::sqrt(exact_score(false, x, i, x, i, 1.0)); }

/// Looks for the first pair at which a dot-product kernel has no finite value.
class PairSearch {
 public:
  PairSearch(Call& call, const Kernel& kernel, DType precision, std::string_view z_name)
      : call_(call), profile_(profile_of(kernel, precision)), precision_(precision), z_name_(z_name) {}

  /// On compressed pieces, which start at `top` and `left`.
  void search(Index top, const Rows& x, Index left, const Rows& z, bool paired) const {
    const SparsePoints rows = points_of(x);
    const SparsePoints centers = points_of(z);
    double longest = 0;
    for (Index j = 0; j < z.rows(); ++j) longest = std::max(longest, norm_of(centers, j));
    for (Index i = 0; i < x.rows(); ++i) {
      // Most rows are cleared by the Cauchy-Schwarz bound alone.
      const double reach = std::abs(profile_.gamma) * norm_of(rows, i) * longest;
      if (is_fine(profile_.beta - reach) && is_fine(profile_.beta + reach)) continue;
      call_.poll();
      for (Index j = 0; j < z.rows(); ++j) {
        if (paired && top + i != left + j) continue;
        const double s = profile_.gamma * exact_score(false, rows, i, centers, j, 1.0) + profile_.beta;
        if (!is_fine(s)) report(top + i, left + j, s);
      }
    }
  }

 private:
  bool is_fine(double s) const { return std::abs(std::pow(s, profile_.degree)) <= profile_.largest; }

  [[noreturn]] void report(Index i, Index j, double s) const {
    if (s < 0 && profile_.degree != std::floor(profile_.degree)) {
      call_.fail(
          "gamma <X[{}], {}[{}]> + beta is {:.4g}, and a negative number has no power of degree {}. Use an "
          "integer degree, or a larger beta.",
          i, z_name_, j, s, profile_.degree);
    }
    call_.fail("the kernel's value for X[{}] and {}[{}] overflows {}. Scale the features down, or lower gamma.", i,
               z_name_, j, name_of(precision_));
  }

  Call& call_;
  Profile profile_;
  DType precision_;
  std::string_view z_name_;
};

void search_function(Call& call, const Kernel& kernel, const Rows& x, std::string_view z_name, const Rows& z) {
  const Index step = 1 + (Index{1} << 20) / z.rows();
  for (Index top = 0; top < x.rows(); top += step) {
    call.poll();
    const Array block = call_kernel_function(call, kernel, x.slice(top, step), z);
    if (const auto bad = find_not_finite(call, block)) {
      call.fail("the kernel function returned {} for X[{}] and {}[{}]; its values must be finite.", bad->value,
                top + bad->row, z_name, bad->col);
    }
  }
}

}  // namespace

void explain_not_finite(Call& call, const Kernel& kernel, const Rows& x, std::string_view z_name, const Rows& z,
                        bool paired) {
  require_finite(call, "X", x);
  if (kernel.family == Family::custom) search_function(call, kernel, x, z_name, z);
  if (!is_distance(kernel.family) && !is_given(kernel.family)) {
    const PairSearch pairs(call, kernel, x.dtype(), z_name);
    const Index bytes = call.device().available() / 2;
    over_compressed(call, x, bytes, [&](Index top, const Rows& rows) {
      over_compressed(call, z, bytes,
                      [&](Index left, const Rows& centers) { pairs.search(top, rows, left, centers, paired); });
    });
  }
  call.fail("a sum of kernel values overflows {}. Scale the inputs down{}.", name_of(x.dtype()),
            x.dtype() == DType::float32 ? ", or use float64" : "");
}

}  // namespace hr::kernel
