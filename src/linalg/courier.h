// Moves square tiles between a matrix, wherever it lies, and the device that computes.
#pragma once

#include <deque>

#include "linalg/dense.h"

namespace hr::linalg {

/// Tiles pass through two rings. On a GPU, staging, upload, computation, download and unstaging then all overlap,
/// and the host runs as many tiles ahead of the device as a ring is deep.
class Courier : public Interface {
 public:
  static constexpr int kLeastDepth = 2;

  static Index bytes(Index tile, DType dtype, int depth) { return 2 * depth * tile * tile * size_of(dtype); }
  /// One on a CPU. On a GPU, the most with which all workers' rings stay pinned from call to call, if any does.
  static int best_depth(Executor& device, Index tile, DType dtype, int workers);

  /// For tiles of `home` or of its transpose.
  Courier(Call& call, const ArrayView& home, Index tile, int depth);
  ~Courier() override;

  /// The tile, to be read by `Dense` until the next fetch. With `Part::lower`, the rest of it is zero.
  ArrayView fetch(const ArrayView& tile, Part part = Part::whole);
  /// Writes a part of `from`, which is free again at once. `arrived` runs in a later `send`, or in `flush`.
  void send(const ArrayView& from, const ArrayView& tile, Part part = Part::whole, std::function<void()> arrived = {});
  /// Waits until all that was sent has arrived.
  void flush();

 private:
  struct Parcel {
    int slot;
    ArrayView tile;
    Part part;
    std::function<void()> arrived;
  };

  /// A slot of `ring`, with the shape and order of `tile`.
  static ArrayView shaped(const Array& ring, int slot, const ArrayView& tile);
  void deliver_oldest();

  Call& call_;
  Executor& device_;
  Link* link_;  // Null unless the tiles cross it.
  int depth_;
  Array buffers_, pinned_;  // A row for each slot: those that fetch, then those that send.
  Index fetched_ = 0;
  Index sent_ = 0;
  std::deque<Parcel> under_way_;
};

}  // namespace hr::linalg
