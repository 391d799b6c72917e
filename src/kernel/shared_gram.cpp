#include "kernel/shared_gram.h"

namespace hr::kernel {

SharedGram::SharedGram(Call& call, linalg::Dense& dense, const Kernel& kernel, const Rows& x, const Outline& centers,
                       const Gram::Plan& plan)
    : call_(call), x_(x), vector_bytes_(centers.rows * plan.targets * size_of(DType::float64)) {
  Team& team = call.team();
  const std::vector<Index> starts = team.split(x.rows());
  for (int worker = 0; worker < team.size(); ++worker) {
    Share& share = shares_.emplace_back();
    share.first = starts[worker];
    if (worker > 0) share.dense = linalg::make_dense(team[worker], team[worker].device());
    share.gram = std::make_unique<Gram>(team[worker], worker > 0 ? *share.dense : dense, kernel,
                                        x.slice(share.first, starts[worker + 1] - share.first), centers, plan);
  }
}

Index SharedGram::least_bytes(int worker) const {
  const Share& share = shares_[worker];
  const Index vectors = worker > 0 ? 2 : (shares_.size() > 1 ? 1 : 0);
  return share.gram->least_bytes() + vectors * vector_bytes_ + (share.dense ? share.dense->workspace_bytes() : 0);
}

void SharedGram::load(const Rows& centers, const std::function<Index(int)>& spare) {
  call_.team().run([&](int worker, Call& /*own*/) {
    Gram& gram = *shares_[worker].gram;
    gram.load(centers, gram.least_bytes() + spare(worker));
  });
}

void SharedGram::run(const ArrayView& v, const std::function<void(int, Call&, const Share&, const ArrayView&)>& task) {
  const Array on_host = v && shares_.size() > 1 ? own_copy(call_, v, v.dtype).data : Array();
  call_.team().run([&](int worker, Call& own) {
    task(worker, own, shares_[worker], worker == 0 ? Array(v, nullptr) : own.widened(on_host));
  });
}

void SharedGram::product(const ArrayView& v, double addend, const ArrayView& out) {
  run(v, [&](int /*worker*/, Call& /*own*/, const Share& share, const ArrayView& local) {
    share.gram->product(local, addend, out.slice_rows(share.first, share.gram->rows()));
  });
}

void SharedGram::add_normal(const ArrayView& v, const RowTerms& terms, const ArrayView& out) {
  std::vector<Array> sums(shares_.size());
  run(v, [&](int worker, Call& own, const Share& share, const ArrayView& local) {
    const Array sum = worker == 0 ? Array(out, nullptr) : own.device().zeros(out.shape);
    share.gram->add_normal(local, terms.slice(share.first, share.gram->rows()), sum);
    if (worker > 0) sums[worker] = own_copy(own, sum, sum.dtype).data;
  });
  for (const Array& sum : sums) {
    if (sum) call_.device().assign(out, multiply_add(1.0, call_.widened(sum), out));
  }
}

}  // namespace hr::kernel
