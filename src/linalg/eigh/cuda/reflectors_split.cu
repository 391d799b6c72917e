// float32 vectors through blocks of reflectors that have been split into float16 numbers.
//
// A warp's sums lie in its registers as the next product's operand must. So a tile of vectors is read once, takes one
// block's update, gives its overlaps with the next block, and is written once.
// Floor: 6 n^3 flops on the tensor cores, and the vectors' trips to memory, one for each block.
#include "linalg/eigh/cuda/tile.cuh"
#include "runtime/cuda/async_copy.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

/// 64 entries of 64 reflectors. A reflector's pieces are permuted, so that eight reflectors' lie in different banks.
struct alignas(128) Image {
  static constexpr int kPieces = kTile / 4;
  uint4 pieces[kTile][kPieces];

  /// `rows` reflectors and `cols` entries remain from `corner` on.
  __device__ __forceinline__ void fetch(const float* corner, int stride, int rows, int cols) {
    const int piece = threadIdx.x % kPieces;
#pragma unroll
    for (int k = 0; k < kTile; k += kTileThreads / kPieces) {
      const int row = k + threadIdx.x / kPieces;
      const bool inside = row < rows && 4 * piece < cols;
      hr::cuda::copy_async(&pieces[row][piece ^ row % 8], inside ? corner + row * stride + 4 * piece : corner, inside);
    }
  }

  /// Eight lines by 32 terms.
  template <By Way>
  __device__ __forceinline__ Fragment<float, 4> squares(int line, int term) const {
    const int lane = threadIdx.x % kWarp;
    const int row = (Way == By::lines ? line : term + lane / 8 * 8) + lane % 8;
    const int piece = (Way == By::lines ? term + lane / 8 * 8 : line) / 4;
    Fragment<float, 4> fragment;
    hr::cuda::load_squares<Way == By::terms>(fragment.high, &pieces[row][piece ^ lane % 8]);
    hr::cuda::load_squares<Way == By::terms>(fragment.low, &pieces[row][(piece + 1) ^ lane % 8]);
    return fragment;
  }
};

struct Stage {
  Image w, y;
};

/// A warp's 16 x 64 numbers, laid out as the tensor cores' sums are.
struct Strip {
  float at[kTile / 8][4];

  /// `task(which of this thread's two rows, col, first, second)`.
  template <class Task>
  __device__ __forceinline__ void each(const Task& task) {
#pragma unroll
    for (int k = 0; k < kTile / 4; ++k) {
      task(k % 2, k / 2 * 8 + threadIdx.x % 4 * 2, at[k / 2][k % 2 * 2], at[k / 2][k % 2 * 2 + 1]);
    }
  }
};

struct Operand {
  Fragment<float, 4> steps[kTile / 16];

  __device__ __forceinline__ explicit Operand(const Strip& strip) {
#pragma unroll
    for (int k = 0; k < kTile / 4; ++k) {
      const Halves halves(strip.at[k / 2][k % 2 * 2], strip.at[k / 2][k % 2 * 2 + 1]);
      steps[k / 4].high[k % 4] = halves.high;
      steps[k / 4].low[k % 4] = halves.low;
    }
  }

  /// out += sign times the product with the image.
  template <By Way>
  __device__ __forceinline__ void multiply(const Image& image, float sign, Strip& out) const {
#pragma unroll
    for (int j = 0; j < kTile / 8; ++j) {
      const Fragment<float, 4> b[2] = {image.squares<Way>(8 * j, 0), image.squares<Way>(8 * j, kTile / 2)};
      add_halves(out.at[j], sign, steps, b);
    }
  }
};

/// A block of threads takes 64 vectors.
__global__ void __launch_bounds__(kTileThreads, 2)
    reflect_strips(const Staged<float> staged, const float* weighted, const int* order, int wanted, float* vectors) {
  Stage* stages = shared_memory<Stage>();
  const int n = staged.n;
  const int stride = staged.stride;
  const int groups = (wanted + kTile - 1) / kTile;
  const Index b = blockIdx.x / groups;
  if (staged.notes[b].trivial) return;
  float* own[2];
  int lengths[2];
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    const int slot = blockIdx.x % groups * kTile + threadIdx.x / kWarp * 16 + 8 * k + threadIdx.x % kWarp / 4;
    own[k] = vectors + b * staged.size() + Index{order[b * n + min(slot, wanted - 1)]} * stride;
    lengths[k] = slot < wanted ? n : 0;
  }

  // A visit is to the entries from `left`, for the update by the reflectors after the block from `first`, and the
  // overlaps with that block.
  struct Visit {
    int first, left;
  };
  const auto updates = [&](Visit visit) { return visit.left > visit.first && visit.first + kTile < n - 1; };
  const auto fetch = [&](Visit visit, Stage& stage, Strip& z) {
    const Index corner = b * staged.size() + Index{visit.first} * stride + visit.left;
    const int rows = n - 1 - visit.first;
    if (updates(visit)) stage.w.fetch(weighted + corner + kTile * stride, stride, rows - kTile, stride - visit.left);
    if (visit.first >= 0) stage.y.fetch(staged.a + corner, stride, rows, stride - visit.left);
    hr::cuda::close_copies();
    z.each([&](int k, int col, float& first, float& second) {
      const Duo<float> duo = visit.left + col < lengths[k] ? Duo<float>::of(own[k] + visit.left + col) : Duo<float>{};
      first = duo.at[0], second = duo.at[1];
    });
  };

  const int last = (n - 2) / kTile * kTile;
  Visit visit{last, last};
  Strip next;
  Strip overlaps{};
  Operand known(overlaps);
  fetch(visit, stages[0], next);
#pragma unroll 1
  for (int side = 0; visit.first >= -kTile; side ^= 1) {
    const bool ends_block = visit.left + kTile >= n;
    const Visit later =
        ends_block ? Visit{visit.first - kTile, max(visit.first - kTile, 0)} : Visit{visit.first, visit.left + kTile};
    Strip z = next;
    hr::cuda::await_copies<0>();
    __syncthreads();
    // With two tiles or more, the next visit never reads what this one writes.
    if (later.first >= -kTile) fetch(later, stages[side ^ 1], next);
    if (updates(visit)) {
      known.multiply<By::terms>(stages[side].w, -1, z);
      z.each([&](int k, int col, float first, float second) {
        if (visit.left + col < lengths[k]) Duo<float>::of(own[k] + visit.left + col) = {first, second};
      });
    }
    if (visit.first >= 0) Operand(z).multiply<By::lines>(stages[side].y, 1, overlaps);
    if (ends_block) {
      known = Operand(overlaps);
      overlaps = {};
    }
    visit = later;
  }
}

}  // namespace

void reflect_split(Queue queue, const Staged<float>& staged, const float* weighted, const int* order, int wanted,
                   float* vectors) {
  static_assert(kRowOrder<float> >= kTile);
  launch(queue, reflect_strips, {blocks(staged.count * ceil_div(wanted, kTile)), kTileThreads, 2 * sizeof(Stage)},
         staged, weighted, order, wanted, vectors);
}

}  // namespace hr::linalg::spectral::cuda
