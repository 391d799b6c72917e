#include "kernel/diagnosis.h"

#include <cmath>

#include "kernel/settings.h"
#include "runtime/checks.h"
#include "runtime/pipeline.h"

namespace hr::kernel {
namespace {

double norm_of(const Grid& x, Index i, Index features) {
  return std::sqrt(exact_score(false, x, i, x, i, 1.0, features));
}

/// Looks for the first pair at which a dot-product kernel has no finite value.
class PairSearch {
 public:
  PairSearch(Call& call, const Kernel& kernel, DType precision, std::string_view z_name)
      : call_(call), profile_(profile_of(kernel, precision)), precision_(precision), z_name_(z_name) {}

  void search(const Chunk& x, const Chunk& z, bool paired) const {
    const Index d = x.inputs[0].cols();
    const Grid rows(x.inputs[0]);
    const Grid centers(z.inputs[0]);
    double longest = 0;
    for (Index j = 0; j < z.rows; ++j) longest = std::max(longest, norm_of(centers, j, d));
    for (Index i = 0; i < x.rows; ++i) {
      // Most rows are cleared by the Cauchy-Schwarz bound alone.
      const double reach = std::abs(profile_.gamma) * norm_of(rows, i, d) * longest;
      if (is_fine(profile_.beta - reach) && is_fine(profile_.beta + reach)) continue;
      call_.poll();
      for (Index j = 0; j < z.rows; ++j) {
        if (paired && x.first + i != z.first + j) continue;
        const double s = profile_.gamma * exact_score(false, rows, i, centers, j, 1.0, d) + profile_.beta;
        if (!is_fine(s)) report(x.first + i, z.first + j, s);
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

}  // namespace

void explain_not_finite(Call& call, const Kernel& kernel, const ArrayView& x, std::string_view z_name,
                        const ArrayView& z, bool paired) {
  require_finite(call, "X", x);
  if (!is_distance(kernel.family)) {
    const PairSearch pairs(call, kernel, x.dtype, z_name);
    read_on_host(call, {x}, [&](const Chunk& rows) {
      read_on_host(call, {z}, [&](const Chunk& centers) { pairs.search(rows, centers, paired); });
    });
  }
  call.fail("a sum of kernel values overflows {}. Scale the inputs down{}.", name_of(x.dtype),
            x.dtype == DType::float32 ? ", or use float64" : "");
}

}  // namespace hr::kernel
