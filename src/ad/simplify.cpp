// `simplify` on bare arrays. The result's width is known only at the end, so a sample of the rows guesses it.
#include <algorithm>
#include <limits>
#include <mutex>

#include "ad/border.h"
#include "ad/tolerances.h"
#include "runtime/pipeline.h"
#include "runtime/team.h"

namespace hr::ad {
namespace {

/// Matrices with a row for each row.
struct Target {
  ArrayView coef, index, count;
};

class Simplifier {
 public:
  Simplifier(Call& call, const ArrayView& coef, const ArrayView& index, const Pruning& pruning)
      : call_(call),
        place_(working_place(call, call.at(coef))),
        shape_(coef.shape),
        coef_(as_rows(coef)),
        index_(as_rows(index)),
        pruning_(pruning) {}

  Index rows() const { return coef_.shape[0]; }
  Index width() const { return coef_.shape[1]; }

  /// The largest count among some of the rows; or K, if sampling does not pay.
  Index guess() {
    constexpr Index kWorthSampling = Index{1} << 18;
    constexpr int kEvery = 61;  // A prime, which no grid's period divides.
    if (coef_.size() < kWorthSampling || width() > engine_at(place_).widest_row()) return width();
    RowJob job = job_for(view_of(coef_), view_of(index_), {});
    job.every = kEvery;
    const RowReport report = engine_at(place_).simplify(place_, job);
    is_spread_ = report.is_spread != 0;
    return report.is_unsortable != 0 || report.has_negative != 0 ? width() : report.widest;
  }

  /// Whether the budget could hold a result that turns out to have the wrong width.
  bool can_spare(Index width) const {
    return rows() * width * (size_of(coef_.dtype) + size_of(index_.dtype)) <= call_.device().available() / 2;
  }

  /// Moves a result to its true width, and makes again the rows that it had no room for.
  void mend(const Target& guessed, const Target& out) {
    const Index shared = std::min(guessed.coef.cols(), out.coef.cols());
    for (const auto member : {&Target::coef, &Target::index}) {
      const Tensor to = Tensor::borrow(place_, out.*member);
      write(to.sliced(1, 0, shared), Tensor::borrow(place_, guessed.*member).sliced(1, 0, shared));
      write(to.sliced(1, shared, to.shape[1] - shared), scalar(to.with(DType::float32), 0));
    }
    // Rows that travel come back in chunks, of which none can be skipped.
    if (call_.team().size() == 1 && place_.worker == &call_.device()) only_above_ = static_cast<int>(shared);
    if (shared < out.coef.cols()) pass(out);
    call_.synchronize();
  }

  /// Returns the largest count. `out` holds the result unless that is more than its width.
  Index pass(const Target& out) {
    std::mutex mutex;
    Index widest = 0;
    call_.team().over_rows(rows(), [&](int /*worker*/, Call& call, Index first, Index count) {
      const auto own = [&](const ArrayView& all) {
        return all.size() > 0 ? all.slice_rows(first, count) : ArrayView();
      };
      const std::vector<ArrayView> in{own(view_of(coef_)), own(view_of(index_))};
      const std::vector<ArrayView> results{own(out.coef), own(out.index), own(out.count)};
      const auto body = [&](const Chunk& chunk) {
        const Index found = simplify_chunk(call, chunk);
        const std::scoped_lock lock(mutex);
        widest = std::max(widest, found);
      };
      Pipeline pipeline(call, call.device());
      std::vector<ArrayView> all = in;
      all.insert(all.end(), results.begin(), results.end());
      const Index travels = pipeline.bytes_per_row(all);
      call.require_memory(travels);
      // Between chunks, the CPU listens for Ctrl-C.
      constexpr Index kChunkEntries = Index{1} << 25;
      Index step = call.device().device().is_gpu() ? count : round_up(ceil_div(kChunkEntries, width()), 64);
      if (travels > 0)
        step = std::clamp<Index>(call.device().available() / 2 / travels, 1, pipeline.preferred_rows(all));
      if (travels == 0 && step >= count) return body({first, count, in, results});
      pipeline.run(count, std::min(step, count), in, results, body);
    });
    if (has_negative_) {
      const Tensor all = index_.as_type(DType::int64).reshaped(shape_);
      require_within<InputError>("simplify", "index", all, 0, std::numeric_limits<Index>::max());
    }
    return widest;
  }

 private:
  static ArrayView view_of(const Tensor& dense) { return {dense.data(), dense.dtype, dense.shape, dense.place.device}; }

  Tensor as_rows(const ArrayView& array) const {
    if (!array.is_contiguous() && place_.worker == &call_.device())
      call_.require_memory(array.bytes(), ", or pass arrays in C order");
    const Index last = array.shape[array.ndim() - 1];
    return Tensor::borrow(place_, array).dense().reshaped({array.size() / last, last});
  }

  RowJob job_for(const ArrayView& coef, const ArrayView& index, const Target& out) const {
    return {.coef = coef.data,
            .index = index.data,
            .dtype = coef.dtype,
            .index_type = index.dtype,
            .rows = coef.rows(),
            .width = static_cast<int>(width()),
            .pruning = pruning_,
            .out_coef = out.coef.data,
            .out_index = out.index.data,
            .out_width = out.coef ? static_cast<int>(out.coef.cols()) : 0,
            .count = out.count.as<std::int32_t>(),
            .only_above = only_above_,
            .is_spread = is_spread_};
  }

  Index simplify_chunk(Call& call, const Chunk& chunk) {
    call.poll();
    const Place place = working_place(call, call.device());
    const Target out{chunk.outputs[0], chunk.outputs[1], chunk.outputs[2]};
    if (width() <= engine_at(place).widest_row() && (!out.coef || out.coef.cols() <= width())) {
      const RowReport report = engine_at(place).simplify(place, job_for(chunk.inputs[0], chunk.inputs[1], out));
      if (report.has_negative != 0) has_negative_ = true;
      if (report.has_negative != 0 || report.is_unsortable == 0) return report.widest;
    }
    return sort_chunk(call, place, chunk);
  }

  /// For rows that no network takes.
  Index sort_chunk(Call& call, const Place& place, const Chunk& chunk) {
    constexpr Index kBytesAnEntry = 128;  // The most that the lists of `merged` take at one time.
    constexpr Index kFixedBytes = Index{1} << 20;
    constexpr Index kMostEntries = Index{1} << 24;
    const Index row_bytes = kBytesAnEntry * std::max(width(), chunk.outputs[0] ? chunk.outputs[0].cols() : 0) + 8;
    call.require_memory(kFixedBytes + row_bytes);
    const Index step = std::min((call.device().available() - kFixedBytes) / row_bytes, ceil_div(kMostEntries, width()));
    Index widest = 0;
    for (Index first = 0; first < chunk.rows; first += step) {
      call.poll();
      const auto own = [&](const ArrayView& all) { return Tensor::borrow(place, all.slice_rows(first, step)); };
      const Block block{own(chunk.inputs[0]), own(chunk.inputs[1]).as_type(DType::int64)};
      if (least_of(block.index) < 0) has_negative_ = true;
      if (has_negative_) break;
      const Entries sums = merged(block, pruning_);
      widest = std::max(widest, sums.longest());
      write(own(chunk.outputs[2]), lengths_of(sums.starts));
      if (!chunk.outputs[0]) continue;
      const Block packed = sums.packed(chunk.outputs[0].cols());
      write(own(chunk.outputs[0]), packed.coef);
      write(own(chunk.outputs[1]), packed.index);
    }
    return widest;
  }

  Call& call_;
  Place place_;
  Shape shape_;
  Tensor coef_;
  Tensor index_;
  Pruning pruning_;
  int only_above_ = -1;
  bool is_spread_ = false;
  std::atomic<bool> has_negative_ = false;
};

void check_arrays(const Call& call, const ArrayView& coef, const ArrayView& index) {
  if (!is_float(coef.dtype)) call.fail("coef is {}; it must be float32 or float64.", name_of(coef.dtype));
  if (!is_integer(index.dtype)) call.fail("index is {}; it must hold integers.", name_of(index.dtype));
  if (coef.ndim() == 0 || coef.shape != index.shape) {
    call.fail("coef has shape {} and index {}; both must be (..., K).", coef.shape.text(), index.shape.text());
  }
  if (coef.device != index.device) {
    call.fail("coef is on {} and index on {}; move them to one device.", coef.device.name(), index.device.name());
  }
  if (coef.shape[coef.ndim() - 1] > std::numeric_limits<std::int32_t>::max()) {
    call.fail("the rows have {} entries, which an int32 count cannot hold; split them.", coef.shape[coef.ndim() - 1]);
  }
}

}  // namespace

Simplified simplify(const ArrayView& coef, const ArrayView& index, const SimplifyOptions& options,
                    const Context& context) {
  Call call("ad.simplify", context);
  check_arrays(call, coef, index);
  const Pruning pruning = pruning_of(options, coef.dtype);
  call.place({coef, index}, 0);  // The link is slower than the CPU's networks.

  const Shape lines = part_of(coef.shape, 0, coef.ndim() - 1);
  const Index rows = size_of(lines);
  Simplified result{.count = call.result(lines, DType::int32, coef.device)};
  const ArrayView count(result.count.data, DType::int32, {rows}, coef.device);
  const auto allocate_result = [&](Index width) {
    result.coef = call.result(joined(lines, {width}), coef.dtype, coef.device);
    result.index = call.result(result.coef.shape, index.dtype, coef.device);
    const auto as_rows = [&](const Array& array) {
      return ArrayView(array.data, array.dtype, {rows, width}, array.device);
    };
    return Target{as_rows(result.coef), as_rows(result.index), count};
  };
  if (coef.size() == 0) {
    const Target out = allocate_result(options.width.value_or(0));
    const Place place = working_place(call, call.at(coef));
    for (const ArrayView& array : {out.coef, out.index, count}) {
      if (array.size() > 0) write(Tensor::borrow(place, array), integer({place}, 0));
    }
    return result;
  }

  Simplifier simplifier(call, coef, index, pruning);
  if (options.width) {
    require_width(options, simplifier.pass(allocate_result(*options.width)));
    return result;
  }
  Index guess = simplifier.guess();
  if (!simplifier.can_spare(guess)) guess = simplifier.pass({{}, {}, count});
  const Target guessed = allocate_result(guess);
  if (const Index widest = simplifier.pass(guessed); widest != guess) {
    [[maybe_unused]] const Simplified owner = std::exchange(result, {.count = result.count});  // Of what was guessed.
    simplifier.mend(guessed, allocate_result(widest));
  }
  return result;
}

}  // namespace hr::ad
