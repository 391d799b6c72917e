// One worker's curves: streamed to its device in chunks, prepared there, and searched.
#pragma once

#include "period/scanner.h"
#include "runtime/pipeline.h"

namespace hr::period {

/// What all the workers of a search have in common. Each writes only its own curves' results.
struct Batch {
  const Request& request;
  const Curves& curves;
  Index count = 0;
  /// One, one for each curve, or none for the curves' defaults.
  std::vector<Axis> axes;
  /// Whether to stop once the curves are prepared.
  bool only_looks = false;

  std::vector<ArrayView> spectra;  ///< (curves, fdots frequencies).
  Array records;
  std::vector<CurveReport> reports;
  /// For each curve, the error of a phase that float32 times allow, and the cycles by which a step of the grid turns
  /// it.
  std::vector<std::pair<float, float>> doubts;

  bool is_ragged() const { return curves.y.ndim() == 1; }
  bool is_single() const { return is_ragged() && curves.offsets.empty(); }
  /// Where a curve starts, if all lay one after another.
  Index offset(Index curve) const {
    return curves.offsets.empty() ? curve * curves.y.shape[curves.y.ndim() - 1] : curves.offsets[curve];
  }
};

class Share {
 public:
  Share(Call& call, Batch& batch, Index first, Index count);

  Index least_bytes() const { return fixed_bytes_ + chunk_bytes(1); }
  void run();

 private:
  Index most_points(Index chunk_curves) const;
  Index chunk_bytes(Index chunk_curves) const;
  Index choose_chunk() const;
  void search_chunk(const Chunk& chunk, const Prepared& data, Source source);
  void search_run(const Chunk& chunk, const Prepared& data, int first, int count);
  /// Reports on a curve, or refuses it.
  void note(Index number, const Curve& curve, const Axis& axis);

  Call& call_;
  Executor& device_;
  Batch& batch_;
  const Request& request_;
  Index first_, count_;
  std::unique_ptr<Engine> engine_;
  Pipeline pipeline_;
  /// Of t, y and dy, each is in one of these lists, or in none.
  std::vector<ArrayView> ragged_, by_row_, shared_;
  Index fixed_bytes_ = 0;

  std::vector<Curve> curves_;
  std::optional<Scanner> common_;
};

}  // namespace hr::period
