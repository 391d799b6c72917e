// Blocks of K that others compute: a user's own function, or X itself.
#include "kernel/source.h"
#include "kernel/stored_engine.h"
#include "runtime/checks.h"

namespace hr::kernel {
namespace {

/// All its blocks are stored.
class GivenEngine final : public StoredEngine<Engine> {
 public:
  GivenEngine(const SourceSetting& setting, double making_seconds)
      : StoredEngine(setting.dense, setting.problem), making_seconds_(making_seconds) {}

  double seconds_per_pair(bool stored) const override { return reading_seconds() + (stored ? 0 : making_seconds_); }
  Index block_bytes(Index rows, bool /*stored*/) const override { return stored_bytes(rows); }
  Index scratch_bytes(Index rows) const override { return product_bytes(rows); }
  void matrix(const Block& block, const ArrayView& out) override { dense().device().copy(block.stored, out); }

 private:
  double making_seconds_;
};

/// A guess for each pair, which sizes the chunks: a few passes of an array library, or one copy.
double making_seconds(const SourceSetting& setting) {
  return (setting.x.device().is_gpu() ? 5e-11 : 1e-8) * (setting.kernel.family == Family::custom ? 1 : 0.1);
}

class GivenSource final : public Source {
 public:
  explicit GivenSource(const SourceSetting& setting)
      : setting_(setting),
        call_(setting.call),
        calls_(setting.kernel.family == Family::custom),
        engine_(setting, making_seconds(setting)) {}

  Engine& engine() override { return engine_; }
  Feed feed() const override { return {calls_ ? Array() : setting_.x.data, {}}; }

  Index bytes(Index rows) const override {
    if (!setting_.picks) return 0;
    return setting_.x.is_sparse() ? Rows::copy_bytes(setting_.x.outline(rows))
                                  : rows * setting_.x.cols() * size_of(setting_.x.dtype());
  }

  bool is_dear_to_pack() const override { return false; }
  void load(const Rows& centers) override { centers_ = centers; }

  Block pack(const Chunk& chunk, bool /*store*/, bool watches) override {
    if (!calls_) return block_of(chunk.inputs.back());
    const Rows rows = setting_.x.slice(chunk.first, chunk.rows);
    if (watches) call_.watch(rows.is_sparse() ? rows.values() : ArrayView(rows.data));
    return evaluate(rows);
  }

  Block pick(const Rows& whole, std::span<const Index> picks) override {
    // The function may keep its arguments, so they are not working memory.
    const Matrix rows = whole.own_copy_of(call_, picks);
    return calls_ ? evaluate(rows) : block_of(rows.data);
  }

 private:
  Block evaluate(const Matrix& rows) {
    const Array k = call_kernel_function(call_, setting_.kernel, rows, centers_);
    Block block = block_of(k);
    call_.check_watched();  // Also waits: `k` is about to go back to its maker.
    return block;
  }

  Block block_of(const ArrayView& k) {
    const Array stored = call_.widened(k);
    call_.watch(stored);
    return {.rows = k.rows(), .stored = stored};
  }

  SourceSetting setting_;
  Call& call_;
  bool calls_;
  GivenEngine engine_;
  Matrix centers_;
};

}  // namespace

Array call_kernel_function(Call& call, const Kernel& kernel, const Matrix& rows, const Matrix& centers) {
  Array block = kernel.function(rows, centers);
  const Shape shape{rows.rows(), centers.rows()};
  if (block.shape != shape || !is_float(block.dtype)) {
    call.fail(
        "the kernel function returned {} of shape {} for {} rows and {} centers; it must return floats of shape {}.",
        name_of(block.dtype), block.shape.text(), shape[0], shape[1], shape.text());
  }
  return block;
}

std::unique_ptr<Source> make_given_source(const SourceSetting& setting) {
  return std::make_unique<GivenSource>(setting);
}

}  // namespace hr::kernel
