#include <limits>

#include "ad/plan/fused.h"

namespace hr::ad {
namespace {

using Kind = Step::Kind;

/// The steps whose flat elements, one after another, are this one's: itself, unless it only reshapes or joins a few.
std::vector<int> pieces_of(const Recording& recording, int last) {
  constexpr std::size_t kMostPieces = 32;
  std::vector<int> pieces;
  for (std::vector<int> left{last}; !left.empty();) {
    const int number = left.back();
    left.pop_back();
    const Step& step = recording[number];
    bool splits = step.kind == Kind::view || step.kind == Kind::overlay;
    Index covered = 0;
    for (std::size_t k = 0; splits && k < step.operands.size(); ++k) {
      const Frame& part = recording[step.operands[k]].frame;
      const Tensor places =
          step.kind == Kind::view ? step.tensor : Tensor::ramp(step.frame).window(step.corners[k], part.shape);
      splits = places.is_contiguous() && places.offset == std::exchange(covered, covered + part.size());
    }
    if (splits && covered == step.frame.size() && pieces.size() + left.size() + step.operands.size() <= kMostPieces) {
      left.insert(left.end(), step.operands.rbegin(), step.operands.rend());
    } else {
      pieces.push_back(number);
    }
  }
  return pieces;
}

/// The elements of a list that a ramp names.
Tensor seen_through(const Tensor& list, const Tensor& ramp) {
  return {list.with(ramp.shape), list.memory, list.offset + ramp.offset, ramp.strides};
}

}  // namespace

void FusedSystem::cover(const Recording& recording) {
  for (Index row = 0; const int result : recording.results) {
    value_arrays_.push_back(passes_.add_array());
    for (Index offset = 0; const int piece : pieces_of(recording, result)) {
      passes_.cover(piece, value_arrays_.back(), offset, row);
      offset += recording[piece].frame.size();
      row += recording[piece].frame.size();
    }
  }
}

FusedSystem::FusedSystem(const Recording& recording, Index room)
    : passes_(recording, room), pool_(passes_), data_array_(passes_.add_array()) {
  const Index rows = recording.rows();
  const Index cols = std::max<Index>(recording.tape->n_vars(), 1);
  if (rows >= std::numeric_limits<Index>::max() / cols) throw NotFusable{"its Jacobian has 2^63 places or more"};
  cover(recording);

  for (Pass& pass : passes_.all()) {
    if (pass.is_sorted) continue;
    pool_.take(pass, recording.dtype());
    const Tensor row_keys = pass.rows * cols;
    for (int k = 0; const Tensor& column : pass.columns) {
      collection_.add(column.is_ramp() ? row_keys + column : choose(column < 0, column, row_keys + column),
                      Pool::places(pass, k++));
    }
  }
  const Tensor keys = collection_.sort(recording.place, rows * cols);
  const Tensor owners = keys / cols;
  const Tensor collected = starts_of(owners, rows);
  const Tensor counts = lengths_of(collected);
  for (const Pass& pass : passes_.all()) {
    if (pass.is_sorted) write(seen_through(counts, pass.rows), integer(counts, pass.sweep.width));
  }
  starts_ = scan(counts);
  entries_ = last_of(starts_);
  columns_ = keys - owners * cols;
  targets_ = Tensor::ramp(keys) + gather(starts_, owners) - gather(collected, owners);

  // A sorted pass writes in place. Neighbouring rows follow each other there, so only a line's start is looked up.
  const int starts_array = passes_.add_array(starts_);
  for (Pass& pass : passes_.all()) {
    if (!pass.is_sorted) continue;
    Sweep& sweep = pass.sweep;
    const int last = sweep.extents.size() - 1;
    sweep.starts = {starts_array, DType::int64, pass.rows.offset, pass.rows.strides};
    sweep.first = {data_array_, recording.dtype(), 0, filled(last + 1, 0)};
    if (pass.rows.strides[last] == 1)
      std::tie(sweep.starts.strides[last], sweep.first.strides[last]) = std::pair(0, sweep.width);
  }
  passes_.compile();
  if (pool_.size() <= entries_ / 16) kept_pool_ = Tensor::empty({recording.place, recording.dtype(), {pool_.size()}});
}

Tensor FusedSystem::indices() const {
  Tensor all = Tensor::empty(starts_.list(entries_));
  scatter(columns_, targets_, all);
  for (const Pass& pass : passes_.all()) {
    if (!pass.is_sorted) continue;
    for (int k = 0; const Tensor& column : pass.columns) scatter(column, seen_through(starts_, pass.rows) + k++, all);
  }
  return all;
}

bool FusedSystem::operator()(const std::vector<Tensor>& inputs, const std::vector<Tensor>& values,
                             const Tensor* data) const {
  const Place& place = values[0].place;
  const std::unique_lock lock(kept_pool_mutex_, std::try_to_lock);
  const Tensor pool = kept_pool_ && lock ? kept_pool_->at(place)
                                         : Tensor::empty(values[0].with(Shape{data != nullptr ? pool_.size() : 0}));
  Passes::Operands operands = passes_.operands(inputs);
  operands.arrays[pool_.array()] = pool.data();
  if (data != nullptr) operands.arrays[data_array_] = data->data();
  for (std::size_t k = 0; k < values.size(); ++k) operands.arrays[value_arrays_[k]] = values[k].data();
  Engine& engine = engine_at(place);
  const std::shared_ptr<int> alarm = engine.alarm(place);
  const SweepJob job{operands.arrays, operands.numbers, data != nullptr, alarm.get()};
  // A boundary's few rows would leave the device all but idle, so they go beside the others.
  engine.overlap(
      place, [&] { passes_.run(place, job, true); },
      [&](const Place& beside) {
        passes_.run(beside, job, false);
        if (data != nullptr && !collection_.allocates()) collection_(pool, targets_, data->at(beside));
      });
  if (data != nullptr && collection_.allocates()) {
    collection_(pool, targets_, *data);
    engine.wait(place, place.stream);
  }
  return *alarm == 0;
}

}  // namespace hr::ad
