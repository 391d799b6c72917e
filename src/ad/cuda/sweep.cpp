// One row in each thread, all in registers. A warp's derivatives pass through shared memory, and leave in whole lines.
// Floor: a read of each array, and a write of the values and derivatives: 96 B a node for the minimal surface.
#include "ad/cuda/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "expr/cuda/compiler.h"

namespace hr::ad::cuda {
namespace {

constexpr std::string_view kStoreRows = R"(
template <class T, int Width>
struct Staged {
  static constexpr int kPitch = Width | 1;
  T* warp;
  int lane;

  __device__ explicit Staged(T* block) : warp(block + threadIdx.x / 32 * 32 * kPitch), lane(threadIdx.x % 32) {}
  __device__ T& operator[](int k) { return warp[lane * kPitch + k]; }

  // `first` is this lane's place in `out`, and the warp has `rows` rows.
  __device__ void store(T* out, long long first, long long rows, int* alarm) {
    constexpr int kUnrolled = Width <= 32 ? Width : 4;
    __syncwarp();
    const long long base = __shfl_sync(~0U, first, 0);
    T check = 0;
    if (__all_sync(~0U, first == base + lane * Width)) {
#pragma unroll(kUnrolled)
      for (int turn = 0; turn < Width; ++turn) {
        const unsigned at = 32 * turn + lane;
        const T value = warp[kPitch == Width ? at : at + at / Width];
        check = fma(value, T(0), check);
        out[base + at] = value;
      }
    } else {
#pragma unroll 1
      for (unsigned at = lane; at < 32 * Width; at += 32) {
        const int row = at / Width;
        const T value = warp[row * kPitch + at % Width];
        const long long start = __shfl_sync(~0U, first, row);
        check = fma(value, T(0), check);
        if (row < rows) out[start + at % Width] = value;
      }
    }
    if (check != 0) *alarm = 1;
  }
};
)";

std::string_view type_name(DType dtype) {
  return dtype == DType::float32 ? "float" : dtype == DType::float64 ? "double" : "long long";
}

int pitch_of(const Sweep& sweep) { return sweep.width | 1; }

int threads_for(const Sweep& sweep) {
  constexpr int kSharedBytes = 48 << 10;
  return std::min(128, kSharedBytes / (32 * pitch_of(sweep) * static_cast<int>(size_of(sweep.first.dtype))) * 32);
}

}  // namespace

SweepSource::SweepSource(const Sweep& sweep)
    : threads_(threads_for(sweep)), words_(kInvariants + sweep.program.invariants().size()) {
  add_coordinates(sweep);
  add_loads(sweep);
  text_ += "  f.run<1>();\n";
  add_stores(sweep);
  text_ = fmt::format(R"({}{}
struct Words {{
  long long at[{}];
}};
extern "C" __global__ void __launch_bounds__({}) run(const __grid_constant__ Words w) {{
{}}}
)",
                      sweep.program.cuda_source("Program", type_name(sweep.dtype), 1), kStoreRows, words_.size(),
                      threads_, text_);
}

std::string SweepSource::word(Index value) {
  words_.push_back(value);
  return fmt::format("w.at[{}]", words_.size() - 1);
}

std::string SweepSource::address(int array, DType dtype, Index offset) {
  addresses_.emplace_back(words_.size(), array);
  return fmt::format("(({}*){})", type_name(dtype), word(offset * size_of(dtype)));
}

std::string SweepSource::place(const Shape& strides) {
  const auto [entry, is_new] =
      places_.try_emplace({strides.begin(), strides.end()}, fmt::format("p{}", places_.size()));
  if (!is_new) return entry->second;
  std::string sum = "0";
  for (int axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] != 0) sum += fmt::format(" + x{} * {}", axis, strides[axis] == 1 ? "1LL" : word(strides[axis]));
  }
  text_ += fmt::format("  const long long {} = {};\n", entry->second, sum);
  return entry->second;
}

std::string SweepSource::element(const Access& access) {
  const std::string at = place(access.strides);
  if (access.table == Access::kNone)
    return fmt::format("{} + {}", address(access.array, access.dtype, access.offset), at);
  const std::string table = address(access.table, DType::int64, access.offset);
  std::string name = fmt::format("t{}", words_.size());
  text_ += fmt::format("  const long long {} = __ldg({} + {});\n", name, table, at);
  return name;
}

// Threads beyond the last row repeat it, and store nothing.
void SweepSource::add_coordinates(const Sweep& sweep) {
  const bool is_short = sweep.rows() <= std::numeric_limits<int>::max();
  text_ += fmt::format("  using Count = {};\n  const Count rows = {};\n", is_short ? "unsigned" : "long long",
                       word(sweep.rows()));
  text_ += fmt::format("  const Count thread = Count(blockIdx.x) * {} + threadIdx.x;\n", threads_);
  text_ += "  Count x0 = thread < rows ? thread : rows - 1;\n";
  for (int axis = sweep.extents.size() - 1; axis > 0; --axis) {
    text_ +=
        fmt::format("  const Count x{0} = x0 % Count({1});\n  x0 /= Count({1});\n", axis, word(sweep.extents[axis]));
  }
}

void SweepSource::add_loads(const Sweep& sweep) {
  text_ += "  Program f;\n";
  for (int at = kInvariants; const int invariant : sweep.program.invariants()) {
    const std::optional<double> known = sweep.program.constant_in(invariant);
    const bool is_plain =
        known == 1 || known == -1 || (known == 0 && !std::signbit(*known));  // As masks and signs are.
    const std::string_view convert = sweep.dtype == DType::float32 ? "__int_as_float" : "__longlong_as_double";
    text_ += fmt::format("  f.registers[{}] = {};\n", invariant,
                         is_plain ? fmt::format("{}", *known) : fmt::format("{}(w.at[{}])", convert, at));
    ++at;
  }
  for (const Sweep::Load& load : sweep.loads) {
    const std::string at = element(load);
    const std::string value = load.table == Access::kNone   ? fmt::format("__ldg({})", at)
                              : load.array == Access::kNone ? at + " >= 0"
                                                            : fmt::format("{0} < 0 ? 0 : __ldg({1} + {0})", at,
                                                                          address(load.array, load.dtype, 0));
    text_ += fmt::format("  f.registers[{}] = {};\n", load.variable, value);
  }
}

void SweepSource::add_stores(const Sweep& sweep) {
  const Access& value = sweep.value;
  std::string target = element(value);
  if (value.table != Access::kNone) target += " + " + address(value.array, value.dtype, 0);
  std::string first = place(sweep.first.strides);
  if (sweep.starts.array != Access::kNone) first += fmt::format(" + __ldg({})", element(sweep.starts));
  text_ += fmt::format("  const long long first = {};\n  if (thread < rows) *({}) = f.output<0>();\n", first, target);
  if (sweep.width == 0) return;
  const std::string_view type = type_name(sweep.first.dtype);
  text_ += fmt::format("  __shared__ {0} block[{1}];\n  Staged<{0}, {2}> row(block);\n", type,
                       threads_ * pitch_of(sweep), sweep.width);
  for (int k = 0; k < sweep.width; ++k) text_ += fmt::format("  row[{}] = f.output<{}>();\n", k, k + 1);
  text_ += fmt::format("  if (w.at[{}]) row.store({}, first, (long long)rows - (thread - row.lane), (int*)w.at[{}]);\n",
                       +kWithDerivatives, address(sweep.first.array, sweep.first.dtype, sweep.first.offset), +kAlarm);
}

std::vector<Index> SweepSource::words(const Sweep& sweep, const SweepJob& job) const {
  std::vector<Index> all = words_;
  all[kAlarm] = reinterpret_cast<Index>(job.alarm);
  all[kWithDerivatives] = job.with_derivatives ? 1 : 0;
  std::ranges::transform(sweep.invariants(job.numbers), all.begin() + kInvariants, [&](double value) -> Index {
    return sweep.dtype == DType::float32 ? std::bit_cast<std::int32_t>(static_cast<float>(value))
                                         : std::bit_cast<Index>(value);
  });
  for (const auto& [at, array] : addresses_) all[at] += reinterpret_cast<Index>(job.arrays[array]);
  return all;
}

extern "C" Index headrace_cuda_compile_sweep(const Sweep& sweep, int capability) {
  return std::ssize(expr::cuda::compile(SweepSource(sweep).text(), {}, capability));
}

}  // namespace hr::ad::cuda
