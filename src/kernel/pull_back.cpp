#include "kernel/pull_back.h"

#include "kernel/settings.h"
#include "runtime/gpu.h"
#include "runtime/host_memory.h"
#include "runtime/plan.h"
#include "runtime/team.h"

namespace hr::kernel {
namespace {

constexpr Index kNumber = size_of(DType::float64);

Index product_bytes(const linalg::Dense& dense, const Outline& x, const Outline& z, Index features, Index targets) {
  return dense.workspace_bytes() + PullBack::bytes(dense.device(), z, features) + dense_rows_bytes(x, features) +
         (z.rows * targets + x.rows * (targets + PullBack::padded(z.rows))) * kNumber;
}

void differentiate_alone(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const ArrayView& w,
                         const ArrayView& v, const Gradient& sums) {
  constexpr double kSecondsBetweenPolls = 0.1;
  Executor& device = call.device();
  const auto dense = linalg::make_dense(call, device);
  const Index d = x.cols();
  const Index t = v.cols();
  const auto needs = [&](Index n, Index m) { return product_bytes(*dense, x.outline(n), z.outline(m), d, t); };
  const Index least = needs(1, 1);
  call.require_memory(least);
  const Index room = device.available();
  const Index strip =
      largest_that_fits(1, z.rows(), [&](Index m) { return needs(1, m) <= least + (room - least) / 2; });
  const auto timely = static_cast<Index>(kSecondsBetweenPolls * device.flops_per_second() /
                                         static_cast<double>(strip * (40 * d + 100)));
  const Index step = largest_that_fits(1, std::min(x.rows(), timely), [&](Index n) { return needs(n, strip) <= room; });

  for (Index left = 0; left < z.rows(); left += strip) {
    PullBack pull_back(call, kernel, z.slice(left, strip));
    const Array factors = call.widened(v.slice_rows(left, strip));
    for (Index top = 0; top < x.rows(); top += step) {
      call.report("kernel gradient", top, x.rows());
      const Array rows = dense_rows(call, x.slice(top, step));
      const Array weights = pull_back.blank_weights(rows.rows());
      call.watch(rows);
      dense->multiply(1, call.widened(w.slice_rows(top, step)), factors.transposed(), 0,
                      weights.slice_cols(0, factors.rows()));
      pull_back.add(rows, weights);
    }
    pull_back.drain(sums.grad_log_sigma, 1, sums.grad_z.slice_rows(left, strip), 1);
  }
}

}  // namespace

Index PullBack::bytes(const Executor& device, const Outline& z, Index features) {
  const Index size = padded(z.rows) * features;
  const Index partial = device.device().is_gpu() ? 2 * most_slope_sums(size) : 0;
  return (4 * size + partial + features) * kNumber + dense_rows_bytes(z, features);
}

PullBack::PullBack(Call& call, const Kernel& kernel, const Rows& z)
    : call_(call), profile_(profile_of(kernel, DType::float64)), scales_(scales_of(kernel)) {
  Executor& device = call.device();
  const Index m = z.rows();
  scale_ = device.row(scales_);
  z_ = device.allocate({z.cols(), padded(m)});
  first_ = device.zeros(z_.shape);
  second_ = device.zeros(z_.shape);
  device.copy(dense_rows(call, z).transposed(), z_.slice_cols(0, m));
  device.assign(z_.slice_cols(m, kSlopeLanes), just(z_.slice_cols(0, 1)));
}

void PullBack::add(const ArrayView& x, const ArrayView& weights) {
  const Slopes slopes{profile_, x, z_, scale_, weights, first_, second_};
  if (call_.device().device().is_gpu()) {
    gpu_function<decltype(headrace_cuda_add_slopes)>("headrace_cuda_add_slopes")(call_.device(), slopes);
  } else {
    add_slopes_on_cpu(call_.host(), slopes);
  }
}

void PullBack::drain(const ArrayView& log_sigma, double sigma_factor, const ArrayView& z, double z_factor) {
  const Array sums = call_.host().allocate(z_.shape);
  const Grid sum(sums);
  const Grid out(z);
  call_.copy(first_, sums);
  for (Index j = 0; j < z.rows(); ++j) {
    for (Index f = 0; f < z.cols(); ++f) {
      out.set(j, f, out(j, f) + z_factor * scales_[scales_.size() > 1 ? f : 0] * sum(f, j));
    }
  }
  call_.copy(second_, sums);
  for (Index f = 0; log_sigma && f < z.cols(); ++f) {
    for (Index j = 0; j < z.rows(); ++j) log_sigma.as<double>()[scales_.size() > 1 ? f : 0] += sigma_factor * sum(f, j);
  }
  for (const Array& array : {first_, second_}) call_.device().assign(array, just(0.0));
}

Array dense_rows(Call& call, const Rows& x) {
  if (!x.is_sparse()) return call.widened(x.data);
  const Array expanded = call.host().allocate(x.shape());
  x.expand(call, expanded);
  return call.widened(expanded);
}

Index dense_rows_bytes(const Outline& x, Index features) {
  return x.rows * features * kNumber * (x.sparse ? 2 : 1) + (x.sparse ? Rows::copy_bytes(x) : 0);
}

void require_differentiable(const Call& call, const Kernel& kernel, const Matrix& x) {
  constexpr Index kWidestSparse = 10000;
  if (is_given(kernel.family))
    call.fail("a kernel that is a function or precomputed has no gradient; use a built-in one.");
  if (is_distance(kernel.family) && kernel.sigma.shape.size() == 2) {
    call.fail("sigma is a matrix, which has no logarithm by elements; give one number, or one for each feature.");
  }
  if (x.is_sparse() && x.cols() > kWidestSparse) {
    call.fail("X is sparse with {} features, but gradients treat it as dense and take at most {}.", x.cols(),
              kWidestSparse);
  }
}

Array zero_log_sigma(const Kernel& kernel) {
  return is_distance(kernel.family) ? zeros_on_host(kernel.sigma.shape) : Array();
}

void plan_product_gradient(Call& call, const Rows& x, const Outline& z, Index targets) {
  const Outline one{1, z.longest, z.longest, z.dtype, z.sparse};
  Team& team = call.team();
  team.require_memory([&](int worker) {
    return product_bytes(*linalg::make_dense(team[worker], team[worker].device()), one, one, x.cols(), targets);
  });
}

void differentiate_product(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const ArrayView& w,
                           const ArrayView& v, const Gradient& out) {
  std::vector<Array> by_sigma(call.team().size());
  std::vector<Array> by_z(call.team().size());
  call.team().over_rows(x.rows(), [&](int worker, Call& own, Index first, Index count) {
    by_sigma[worker] = zero_log_sigma(kernel);
    by_z[worker] = zeros_on_host(z.shape());
    differentiate_alone(own, kernel, x.slice(first, count), z, w.slice_rows(first, count), v,
                        {by_sigma[worker], by_z[worker]});
  });
  call.copy(sum_of(call, by_z), out.grad_z);
  call.watch(out.grad_z);
  const ArrayView total = out.grad_log_sigma.flat();
  for (const Array& part : by_sigma) {
    if (part) call.host().assign(total, multiply_add(1.0, part.flat(), total));
  }
  if (total) call.watch(total);
}

}  // namespace hr::kernel
