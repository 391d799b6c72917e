#include "moments/cells.h"

#include <atomic>
#include <numeric>

#include "runtime/gpu.h"
#include "runtime/pipeline.h"
#include "runtime/team.h"

namespace hr::moments {
namespace {

Table table_of(const ArrayView& matrix) { return matrix ? Table{matrix.data, matrix.strides[1]} : Table(); }

/// One worker's way through its cells. A field that neither the pipeline nor a loop can address is regrouped beside
/// itself, a block at a time.
class Share {
 public:
  /// It can expect `count` of the queue's cells. Its progress is reported out of `total`, which a check does not have.
  Share(Call& call, Executor& device, const Pass& pass, RowQueue& queue, Index count, std::optional<Index> total)
      : call_(call),
        device_(device),
        pass_(pass),
        queue_(queue),
        total_(total),
        pipeline_(call, device, Contiguous::columns),
        fields_(pass.inputs) {
    fields_.insert(fields_.end(), pass.outputs.begin(), pass.outputs.end());
    buffers_.reserve(fields_.size());
    plan(count);
    if (uploads()) constants_ = device.row(pass.constants);
    for (const Field& field : fields_) {
      buffers_.push_back(
          is_direct(field) ? Array() : call.at(field.first_row).allocate({field.rows, chunk_}, field.first_row.dtype));
    }
    if (pass.has_flag && device.link() != nullptr) pinned_flag_ = device.link()->allocate_pinned({1}, DType::int32);
    if (pass.has_flag) flag_ = pinned_flag_ ? pinned_flag_.as<int>() : &host_flag_;
    if (pass.has_flag) *flag_ = 0;
  }
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() {
    if (pinned_flag_) device_.link()->drain();  // After a failure, kernels may still be running.
  }

  bool run() {
    if (travels_ && !regroups_) {
      stream(queue_, {0, queue_.all().end()});
    } else {
      while (const RowQueue::Portion cells = queue_.take(chunk_)) run_block(cells);
    }
    if (flag_ == nullptr) return false;
    device_.synchronize();
    const bool flagged = *flag_ != 0;
    pinned_flag_ = {};
    return flagged;
  }

 private:
  bool uploads() const { return device_.device().is_gpu() && !pass_.constants.empty(); }

  bool is_direct(const Field& field) const {
    return field.rows == 0 || field.is_table_on(device_.device()) ||
           (field.device() != device_.device() && field.axes().count == 1);
  }

  void plan(Index count) {
    constexpr Index kLeastCells = 64;
    constexpr Index kSlack = 64;  // For flags, and what else does not grow with the cells.
    // Half a millisecond on the link; and about a second of a core, between reports.
    constexpr Index kChunkBytes = Index{24} << 20;
    constexpr double kChunkOperations = 1e11;
    constexpr Index kTurns = 8;  // At a shared queue. The last to finish then keeps the others waiting little.

    std::vector<ArrayView> rows;
    rows.reserve(fields_.size() + 1);
    Index local = pass_.scratch_bytes;
    Index moved = 0;
    for (const Field& field : fields_) {
      if (field.rows == 0) continue;
      rows.emplace_back(nullptr, field.first_row.dtype, Shape{1, field.rows}, field.device());
      regroups_ |= !is_direct(field);
      if (!is_direct(field)) local += field.cell_bytes();
      if (field.device() != device_.device()) moved += field.cell_bytes();
    }
    if (pass_.unpack) {
      rows.emplace_back(nullptr, rows[0].dtype, Shape{1, pass_.packed_rows});
      moved += rows.back().bytes();
    }
    travels_ = moved > 0;
    chunk_ = std::clamp<Index>(static_cast<Index>(kChunkOperations / pass_.operations), 1, count);
    if (count < queue_.all().count) chunk_ = std::min(chunk_, std::max(kLeastCells, count / kTurns));
    if (device_.link() != nullptr) chunk_ = std::max(chunk_, std::min<Index>(count, 1 << 18));  // Enough to fill it.
    if (local > 0) chunk_ = std::min(chunk_, std::max(kLeastCells, block_bytes(call_, device_) / local));
    if (moved > 0) chunk_ = std::min(chunk_, std::max(kLeastCells, kChunkBytes / moved));
    const Index bytes = local + pipeline_.bytes_per_row(rows);
    const Index fixed = (total_ ? kSlack : 0) + (uploads() ? static_cast<Index>(pass_.constants.size_bytes()) : 0);
    // A check makes do with one cell, so that it fits any budget that the call's work does.
    call_.require_memory(fixed + bytes * (total_ ? std::min(count, kLeastCells) : 1));
    if (bytes > 0) chunk_ = std::min(chunk_, (call_.device().available() - fixed) / bytes);
    if (kLeastCells < chunk_ && chunk_ < count) chunk_ -= chunk_ % kLeastCells;  // The buffers' rows are then aligned.
  }

  void run_block(RowQueue::Portion cells) {
    const auto buffer = [&](std::size_t k) { return buffers_[k].slice_cols(0, cells.count); };
    for (std::size_t k = 0; k < pass_.inputs.size(); ++k) {
      if (buffers_[k]) read_cells(call_, fields_[k], cells.first, buffer(k));
    }
    RowQueue own(0, cells.count);
    stream(own, cells);
    for (std::size_t k = pass_.inputs.size(); k < fields_.size(); ++k) {
      if (buffers_[k]) write_cells(call_, buffer(k), fields_[k], cells.first);
    }
  }

  /// The fields at some cells, or the buffers that stand for them.
  Chunk view(RowQueue::Portion cells) const {
    Chunk chunk{.rows = cells.count};
    chunk.outputs.reserve(pass_.outputs.size());
    for (std::size_t k = 0; k < fields_.size(); ++k) {
      (k < pass_.inputs.size() ? chunk.inputs : chunk.outputs)
          .push_back(buffers_[k]           ? buffers_[k].slice_cols(0, cells.count).transposed()
                     : fields_[k].rows > 0 ? matrix_of(fields_[k], cells.first, cells.count)
                                           : ArrayView());
    }
    return chunk;
  }

  /// `rows` counts from the first of `cells`.
  void stream(RowQueue& rows, RowQueue::Portion cells) {
    const Index start = cells.first;
    const Chunk whole = view(cells);
    const auto body = [&](const Chunk& chunk) {
      Block block{
          device_, *engine_, start + chunk.first,    chunk.rows,
          {},      {},       table_of(chunk.packed), constants_ ? constants_.as<double>() : pass_.constants.data(),
          flag_};
      for (const ArrayView& matrix : chunk.inputs) block.inputs.push_back(table_of(matrix));
      for (const ArrayView& matrix : chunk.outputs) block.outputs.push_back(table_of(matrix));
      pass_.work(block);
      report(block.first + block.cells);
    };
    if (!travels_) return body(whole);  // The pipeline would wait for the device.
    Packed packed{pass_.packed_rows, fields_[0].first_row.dtype};
    if (pass_.unpack) {
      packed.unpack = [&](Index first, const ArrayView& arrived) {
        pass_.unpack(start + first, arrived.rows(), table_of(arrived));
      };
    }
    pipeline_.run(rows, chunk_, whole.inputs, whole.outputs, body, packed);
  }

  /// The end is left to `run_pass`, since other workers may still be busy.
  void report(Index cell) {
    if (total_ && cell < *total_) {
      call_.report("cells", cell, *total_);
    } else {
      call_.poll();
    }
  }

  Call& call_;
  Executor& device_;
  const Pass& pass_;
  RowQueue& queue_;
  std::optional<Index> total_;
  std::unique_ptr<Engine> engine_ = make_engine(call_, device_);
  Pipeline pipeline_;
  std::vector<Field> fields_;  // The inputs, and then the outputs.
  std::vector<Array> buffers_;
  Index chunk_ = 0;
  bool regroups_ = false;
  bool travels_ = false;
  Array constants_;
  Array pinned_flag_;
  int host_flag_ = 0;
  int* flag_ = nullptr;
};

}  // namespace

std::unique_ptr<Engine> make_engine(Call& call, Executor& device) {
  if (!device.device().is_gpu()) return make_cpu_engine(call);
  static auto* const open = gpu_function<decltype(headrace_cuda_moments)>("headrace_cuda_moments");
  return std::unique_ptr<Engine>(open(call, device));
}

Index block_bytes(Call& call, const Executor& device) {
  return device.device().is_gpu() ? Index{256} << 20 : Index{call.host().threads()} << 20;
}

bool run_alone(Call& call, Executor& device, const Pass& pass, Index cells) {
  RowQueue queue(0, cells);
  return cells > 0 && Share(call, device, pass, queue, cells, std::nullopt).run();
}

bool run_pass(Call& call, Index cells, const std::function<Pass(Call&)>& pass_for) {
  std::atomic<bool> flagged = false;
  call.team().deal_rows(cells, [&](Call& worker, RowQueue& queue, Index share) {
    if (Share(worker, worker.device(), pass_for(worker), queue, share, cells).run()) flagged = true;
  });
  if (cells > 0) call.report("cells", cells, cells);
  return flagged;
}

Extremes extremes_of(Call& call, const Field& field) {
  Extremes all;
  Pass pass{.inputs = {field}};
  pass.work = [&](const Block& block) {
    all.merge(block.engine.extremes(block.inputs[0], block.cells, field.first_row.dtype == DType::float32));
  };
  run_alone(call, call.at(field.first_row), pass, field.cells());
  return all;
}

void inspect(Call& call, const Field& field, const std::function<void(Index, const Grid&, Index)>& look) {
  Pass pass{.inputs = {field}};
  pass.work = [&](const Block& block) {
    ArrayView values(block.inputs[0].data, field.first_row.dtype, {field.rows, block.cells});
    values.strides[0] = block.inputs[0].pitch;
    look(block.first, values, block.cells);
  };
  run_alone(call, call.host(), pass, field.cells());
}

}  // namespace hr::moments
