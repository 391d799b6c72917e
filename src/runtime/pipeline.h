// Streams the rows of arrays through a device, in chunks.
#pragma once

#include <functional>
#include <vector>

#include "runtime/call.h"
#include "runtime/row_queue.h"

namespace hr {

/// The same rows of every array, on the device. Absent arrays stay absent.
struct Chunk {
  Index first = 0;
  Index rows = 0;
  std::vector<ArrayView> inputs;
  std::vector<ArrayView> outputs;
  std::vector<ArrayView> entries;  ///< Of the ragged inputs.
  ArrayView packed;
};

/// Inputs whose rows have any lengths, one after another.
struct Ragged {
  std::vector<ArrayView> arrays;
  std::function<Index(Index row)> offset;
};

/// A matrix that a GPU writes in place of a larger one, and that the host unpacks where it arrives.
struct Packed {
  Index cols = 0;
  DType dtype = DType::float64;
  std::function<void(Index first, const ArrayView& rows)> unpack;
};

/// What is contiguous in the chunk of a matrix that has travelled.
enum class Contiguous : std::uint8_t { rows, columns };

/// Arrays that are on the device already are sliced in place. The others go through a ring of buffers: on a GPU,
/// staging into pinned memory, upload, computation and download then all overlap.
class Pipeline {
 public:
  using Body = FunctionRef<void(const Chunk&)>;

  Pipeline(Call& call, Executor& device, Contiguous layout = Contiguous::rows)
      : call_(call), device_(device), layout_(layout) {}

  /// The working memory that each row of a chunk of `arrays` takes.
  Index bytes_per_row(const std::vector<ArrayView>& arrays) const;
  /// The most rows that a chunk should have, for the ring to fill quickly.
  Index preferred_rows(const std::vector<ArrayView>& arrays) const;

  /// Calls `body` on each chunk of `rows` rows, in order. Outputs on the host are complete on return.
  void run(Index rows, Index chunk_rows, const std::vector<ArrayView>& inputs, const std::vector<ArrayView>& outputs,
           Body body, const Ragged& ragged = {});
  /// The same for the chunks that it gets from `queue`. It takes one whenever the ring has room.
  void run(RowQueue& queue, Index chunk_rows, const std::vector<ArrayView>& inputs,
           const std::vector<ArrayView>& outputs, Body body, const Packed& packed = {}) {
    stream(queue, chunk_rows, inputs, outputs, body, {}, packed);
  }

 private:
  /// With ragged inputs, nobody else may take from the queue.
  void stream(RowQueue& queue, Index chunk_rows, const std::vector<ArrayView>& inputs,
              const std::vector<ArrayView>& outputs, Body body, const Ragged& ragged, const Packed& packed);
  /// Where nothing travels, and there is no link to wait for.
  void slice(RowQueue& queue, Index chunk_rows, const std::vector<ArrayView>& inputs,
             const std::vector<ArrayView>& outputs, Body body, const Ragged& ragged);
  int depth() const { return device_.link() != nullptr ? call_.context().streams : 1; }

  Call& call_;
  Executor& device_;
  Contiguous layout_;
};

/// Shows `inputs` to the host, chunk by chunk, wherever they lie. The first must be present.
void read_on_host(Call& call, const std::vector<ArrayView>& inputs, Pipeline::Body body);

}  // namespace hr
