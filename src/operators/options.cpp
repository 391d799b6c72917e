#include "operators/options.h"

#include <algorithm>
#include <numeric>

#include "operators/sites.h"
#include "runtime/checks.h"

namespace hr::operators {

void check_options(const Call& call, const OperatorOptions& options) {
  const auto within = [&](std::string_view name, std::optional<double> value, double least, double most) {
    if (!value) return;
    require_positive(call, name, *value);
    require_within(call, name, *value, least, most);
  };
  const auto share = [&](std::string_view name, std::optional<double> value) {
    if (value && !(*value > 0 && *value <= 1)) call.fail("{} is {}; it must be above 0 and at most 1.", name, *value);
  };
  require_at_least(call, "mean_dimension", options.mean_dimension, 1);
  if (options.principal_dimension < 1 || options.principal_dimension > kPrincipal) {
    call.fail("principal_dimension is {}; it must be from 1 to 3, in which the kernel is positive definite.",
              options.principal_dimension);
  }
  within("radius", options.radius, 1e-80, 1e80);
  within("residual_ratio", options.residual_ratio, 1e-80, 1e80);
  within("nugget", options.nugget, 0, 1e80);
  if (options.target_error) require_positive(call, "target_error", *options.target_error);
  share("density", options.density);
  share("max_density", options.max_density);
  if (options.rank_tol && !(*options.rank_tol > 0 && *options.rank_tol < 1)) {
    call.fail("rank_tol is {}; it must be between 0 and 1.", *options.rank_tol);
  }
  if (options.output_tol && !(*options.output_tol >= 0 && *options.output_tol < 1)) {
    call.fail(R"(output_tol is {}; it must be from 0 to below 1, or "auto".)", *options.output_tol);
  }
  if (options.radius && options.density) call.fail("radius and density are both given; give one.");
  if (options.radius && options.kernel == KernelKind::automatic) {
    call.fail("radius has another unit in each kernel; say which kernel it is for.");
  }
  if (options.kernel == KernelKind::matern && (options.density || options.log_scales || options.residual_ratio)) {
    call.fail(R"(density, log_scales and residual_ratio do not apply to kernel="matern"; leave them out.)");
  }
  if ((options.policy == Policy::compression) != options.target_error.has_value()) {
    call.fail(R"(policy="compression" and target_error go together; give both or neither.)");
  }
  if (const auto& scales = options.log_scales) {
    const bool is_moderate = std::ranges::all_of(*scales, [](double scale) { return std::abs(scale) <= 30; });
    if (scales->size() > kPrincipal || !is_moderate || std::abs(std::reduce(scales->begin(), scales->end())) > 1e-6) {
      call.fail(
          "log_scales must be one to three numbers from -30 to 30 that sum to 0; the radius sets their common size.");
    }
  }
}

}  // namespace hr::operators
