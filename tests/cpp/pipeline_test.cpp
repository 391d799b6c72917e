#include "runtime/pipeline.h"

#include <latch>
#include <numeric>

#include "devices.h"
#include "runtime/team.h"
#include "simulated_gpu.h"

namespace hr::test {
namespace {

constexpr Index kRows = 1009;

/// The ring's depth, the rows of a chunk, whether host arrays are pinned, and whether columns are contiguous.
class Ring : public testing::TestWithParam<std::tuple<int, Index, bool, bool>> {
 protected:
  struct Worker {
    Worker() { call.place({}, 0); }

    Context context{.devices = {Device::cpu()}, .threads = 1, .streams = std::get<0>(GetParam())};
    Call call{"test", context};
    SimulatedGpu gpu{std::get<2>(GetParam())};
    Pipeline pipeline{call, gpu, std::get<3>(GetParam()) ? Contiguous::columns : Contiguous::rows};
  };

  static Index chunk_rows() { return std::get<1>(GetParam()); }

  static void write_twice(const ArrayView& from, const ArrayView& out) {
    CpuExecutor(0, 1).assign(out, multiply_add(2.0, from));
  }

  void expect_twice_from(Index first) const {
    for (Index i = 0; i < 3 * kRows; ++i) {
      ASSERT_EQ(Grid(output_)(i / 3, i % 3), i / 3 < first ? 0 : 2 * Grid(input_)(i / 3, i % 3)) << i;
    }
  }

  Array stored_ = normal(3, kRows, DType::float64, 1);
  ArrayView input_ = stored_.transposed();
  Array output_ = zeros_on_host({kRows, 3});
};

INSTANTIATE_TEST_SUITE_P(Simulated, Ring,
                         testing::Combine(testing::Values(1, 2, 5), testing::Values(7, 504, kRows, 5000),
                                          testing::Bool(), testing::Bool()));

TEST_P(Ring, DeliversEveryRow) {
  Worker worker;
  worker.pipeline.run(kRows, chunk_rows(), {input_}, {output_}, [&](const Chunk& chunk) {
    worker.gpu.launch([chunk] { write_twice(chunk.inputs[0], chunk.outputs[0]); });
  });
  expect_twice_from(0);
}

TEST_P(Ring, SendsEachRowItsOwnEntries) {
  const auto offset = [](Index row) { return row < 20 ? 0 : row * row / 400; };
  const Array entries = normal(offset(kRows), 1, DType::float64, 2);
  const auto sum = [&](const ArrayView& values, Index top, Index row) {
    const double* start = values.as<double>() - offset(top);
    return std::accumulate(start + offset(row), start + offset(row + 1), 0.0);
  };
  Worker worker;
  const auto body = [&](const Chunk& chunk) {
    worker.gpu.launch([&, chunk] {
      for (Index i = 0; i < chunk.rows; ++i) {
        Grid(chunk.outputs[0]).set(i, 0, sum(chunk.entries[0], chunk.first, chunk.first + i));
      }
    });
  };
  worker.pipeline.run(kRows, chunk_rows(), {}, {output_.slice_cols(0, 1)}, body, {{entries}, offset});
  for (Index row = 0; row < kRows; ++row) ASSERT_EQ(Grid(output_)(row, 0), sum(entries, 0, row)) << row;
}

TEST_P(Ring, LeavesToOthersTheRowsThatTheyTook) {
  constexpr Index kFirst = 100;
  RowQueue queue(kFirst, kRows - kFirst);
  const Packed packed{3, DType::float64, [&](Index first, const ArrayView& rows) {
                        write_twice(rows, output_.slice_rows(first, rows.rows()));
                      }};
  Worker worker;
  Index taken = 0;
  const auto body = [&](const Chunk& chunk) {
    worker.gpu.launch([chunk] { CpuExecutor(0, 1).copy(chunk.inputs[0], chunk.packed); });
    const auto [first, count] = queue.take(1 + chunk.first % 13);
    if (count > 0) write_twice(input_.slice_rows(first, count), output_.slice_rows(first, count));
    taken += chunk.rows + count;
  };
  worker.pipeline.run(queue, chunk_rows(), {input_}, {}, body, packed);
  EXPECT_EQ(taken, kRows - kFirst);
  expect_twice_from(kFirst);
}

TEST(Team, DealsTheRowsOfASlowWorkerToTheOthers) {
  const Context context{.devices = {Device::cpu(), Device::cpu(), Device::cpu()}};
  Call call("test", context);
  call.place({}, 0);
  std::vector<std::atomic<int>> visits(kRows);
  std::latch others(2);
  Index left_for_the_slow = -1;
  call.team().deal_rows(kRows, [&](Call& worker, RowQueue& queue, Index share) {
    EXPECT_NEAR(static_cast<double>(share), kRows / 3.0, 1);
    if (&worker == &call) {
      others.wait();
      left_for_the_slow = queue.take(share).count;
      return;
    }
    while (const RowQueue::Portion rows = queue.take(10)) {
      for (Index row = rows.first; row < rows.end(); ++row) ++visits[row];
    }
    others.count_down();
  });
  EXPECT_EQ(left_for_the_slow, 0);
  EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), kRows);
}

}  // namespace
}  // namespace hr::test
