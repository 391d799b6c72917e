// How the rows of one kind of X become the blocks of an engine.
#pragma once

#include "kernel/engine.h"
#include "runtime/rows.h"

namespace hr::kernel {

/// Constructing one allocates nothing.
class Source : public Interface {
 public:
  /// What `pack` wants streamed: one array by rows, which comes as the chunk's last input, and ragged ones.
  struct Feed {
    ArrayView rows;
    Ragged ragged;
  };

  virtual Engine& engine() = 0;
  virtual Feed feed() const = 0;
  /// Working memory beyond the engine's and that of `Feed::rows`, for the centers and a chunk of so many rows.
  virtual Index bytes(Index rows) const = 0;
  /// What all blocks that are not stored take beyond `Engine::block_bytes`.
  virtual Index kept_bytes() const { return 0; }
  /// Whether keeping such blocks between passes saves time.
  virtual bool is_dear_to_pack() const = 0;

  virtual void load(const Rows& centers) = 0;
  /// If it `watches`, a NaN or infinity in the rows is reported to the call.
  virtual Block pack(const Chunk& chunk, bool store, bool watches) = 0;
  /// Rows of the matrix from which X was sliced.
  virtual Block pick(const Rows& whole, std::span<const Index> picks) = 0;
};

/// All that a source is made for. What it refers to must outlive the source.
struct SourceSetting {
  Call& call;
  linalg::Dense& dense;
  const Kernel& kernel;
  const Rows& x;
  Outline centers;
  Problem problem;
  bool picks;  ///< Whether `pick` may be called.
};

std::unique_ptr<Source> make_dense_source(const SourceSetting& setting);
std::unique_ptr<Source> make_sparse_source(const SourceSetting& setting);
/// For a user's own kernel, or a K that is given.
std::unique_ptr<Source> make_given_source(const SourceSetting& setting);

std::unique_ptr<DenseEngine> make_dense_engine(Call& call, linalg::Dense& dense, const Problem& problem);

/// A checked block of a user's own kernel, wherever that put it.
Array call_kernel_function(Call& call, const Kernel& kernel, const Matrix& rows, const Matrix& centers);

}  // namespace hr::kernel
