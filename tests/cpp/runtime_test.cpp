#include "devices.h"
#include "runtime/pipeline.h"

namespace hr::test {
namespace {

TEST(ParseBytes, ReadsDecimalAndBinaryUnits) {
  EXPECT_EQ(parse_bytes("2GB"), 2'000'000'000);
  EXPECT_EQ(parse_bytes(" 1.5 kib "), 1536);
  EXPECT_EQ(parse_bytes("77"), 77);
  for (const char* bad : {"", "GB", "-1MB", "0", "1 parsec", "nan", "1,5GB"}) {
    EXPECT_THROW(parse_bytes(bad), InputError) << bad;
  }
}

TEST(ArrayView, SlicesAndTransposesWithoutCopying) {
  const std::vector<double> values{0, 1, 2, 3, 4, 5};
  const ArrayView matrix(values.data(), {2, 3});
  const ArrayView corner = matrix.transposed().slice_rows(1, 99).slice_cols(1, 1);
  EXPECT_EQ(corner.shape, (Shape{2, 1}));
  EXPECT_EQ(Grid(corner)(1, 0), 5);
  EXPECT_FALSE(matrix.transposed().is_contiguous());
  EXPECT_EQ(Grid(matrix.diagonal())(1, 0), 4);
}

TEST(ArrayView, FlattensANumberAndKeepsAnAbsentArrayAbsent) {
  const double number = 3;
  EXPECT_EQ(ArrayView(&number, Shape()).flat().shape, Shape{1});
  EXPECT_FALSE(ArrayView().flat());
}

TEST(CpuExecutor, ALargeCopyChangesItsTargetAndNothingBeside) {
  constexpr Index kRows = 2111;
  constexpr Index kCols = 1013;  // Over 8 MiB, in rows that start at every place in a cache line.
  const Array from = normal(kRows, kCols + 2, DType::float32, 3);
  CpuExecutor host(0, 2);
  with_each_simd_target([&] {
    const Array out = Array::empty({kRows, kCols + 4}, DType::float32);
    host.assign(out, just(7.0));
    host.copy(from.slice_cols(2, kCols), out.slice_cols(1, kCols));
    for (Index i = 0; i < kRows; ++i) {
      for (Index j = 0; j < out.cols(); ++j) {
        ASSERT_EQ(Grid(out)(i, j), j >= 1 && j <= kCols ? Grid(from)(i, j + 1) : 7) << i << ' ' << j;
      }
    }
  });
}

TEST(Array, RefusesASizeThatOverflows) {
  EXPECT_THROW(Array::empty({Index{1} << 40, Index{1} << 40}, DType::float32), MemoryError);
}

TEST(ModelFile, RefusesEveryTruncationAndEveryFlippedBit) {
  const ModelFile file{"kind", "{}", {{"note", "text"}}, {{"a", normal(3, 1, DType::float32, 0)}}};
  const std::string bytes = file.to_bytes();
  EXPECT_EQ(ModelFile::from_bytes(bytes, "it").to_bytes(), bytes);
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_THROW(ModelFile::from_bytes(bytes.substr(0, at), "it"), InputError) << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = bytes;
      damaged[at] = static_cast<char>(damaged[at] ^ (1 << bit));
      EXPECT_THROW(ModelFile::from_bytes(damaged, "it"), InputError) << at << ' ' << bit;
    }
  }
}

using Runtime = OnDevice;
INSTANTIATE_TEST_SUITE_P(Devices, Runtime, each_device());

TEST_P(Runtime, TheBudgetIsCountedAndEnforced) {
  const Context settings = context(1000);
  Call call("test", settings);
  call.place({}, 0);
  const MemoryUsage usage;
  {
    const Array most = call.device().allocate({100});
    EXPECT_THROW(call.device().allocate({26}), MemoryError);
  }
  EXPECT_EQ(call.device().available(), 1000);
  EXPECT_EQ(usage.peak(), 800);
}

TEST_P(Runtime, ThePipelineDeliversEveryRowForAnyChunksAndDepth) {
  constexpr Index kRows = 1009;
  const Array stored = normal(3, kRows, DType::float32, 1);
  const ArrayView input = stored.transposed();
  for (const int depth : {1, 2, 5}) {
    for (const Index chunk_rows : {7, 504, 1009, 5000}) {
      Context settings = context();
      settings.streams = depth;
      Call call("test", settings);
      call.place({}, 0);
      const Array output = pinned_empty({kRows, 3}, DType::float64);
      Pipeline(call, call.device()).run(kRows, chunk_rows, {input}, {output}, [&](const Chunk& chunk) {
        call.device().assign(chunk.outputs[0], multiply_add(2.0, chunk.inputs[0]));
      });
      for (Index i = 0; i < output.size(); ++i) ASSERT_EQ(Grid(output)(i / 3, i % 3), 2 * Grid(input)(i / 3, i % 3));
    }
  }
}

}  // namespace
}  // namespace hr::test
