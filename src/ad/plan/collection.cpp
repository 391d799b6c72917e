#include "ad/plan/collection.h"

namespace hr::ad {

void Pool::take(Pass& pass, DType dtype) {
  Sweep& sweep = pass.sweep;
  sweep.first = {array_, dtype, size_, (Tensor::ramp(pass.rows) * sweep.width).strides};
  size_ += sweep.rows() * sweep.width;
}

Tensor Pool::places(const Pass& pass, int derivative) {
  return Tensor::ramp(pass.rows) * pass.sweep.width + (pass.sweep.first.offset + derivative);
}

void Collection::add(const Tensor& keys, const Tensor& places) {
  keys_.push_back(keys.flat());
  places_.push_back(places.flat());
}

Tensor Collection::sort(const Place& place, Index bound) {
  const Frame list{place, DType::int64, {0}};
  order_ = Tensor::empty(list);
  runs_ = Tensor::full(list.list(1), 0).dense();
  if (keys_.empty()) return order_;
  Tensor keys = concatenated(std::exchange(keys_, {}), 0) + 1;
  const Index skipped = greatest_of(reduce(Reduction::sum, keys < 1));
  const Index count = keys.size() - skipped;
  if (count == 0) return order_;
  write(keys, Op::select, {keys < 1, like(keys, 0), keys});
  const Tensor order = order_of(keys, bound).sliced(0, skipped, count);
  keys = gather(keys, order);
  order_ = gather(concatenated(std::exchange(places_, {}), 0), order);
  runs_ =
      nonzero(differs(keys.sliced(0, 1, count - 1), keys.sliced(0, 0, count - 1)).padded({1}, {count + 1}, 1)).dense();
  has_long_run_ = greatest_of(lengths_of(runs_)) > task::ReduceRanges<double>::kShort;
  return gather(keys, runs_.sliced(0, 0, runs_.size() - 1)) - 1;
}

void Collection::operator()(const Tensor& list, const Tensor& targets, const Tensor& out) const {
  if (has_long_run_) return scatter(reduce(Reduction::sum, gather(list, order_), runs_), targets, out);
  with_float(out.dtype, [&]<class T>(T) {
    run(out.place, {targets.size(), 1, 2},
        task::Collect<T>{list.as<T>(), order_.as<Index>(), runs_.as<Index>(), targets.as<Index>(), out.as<T>()});
  });
}

}  // namespace hr::ad
