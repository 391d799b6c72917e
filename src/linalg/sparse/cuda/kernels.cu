// A block for each tile of the result, all in one launch. A band is bound by the chain of its diagonal tiles, and a
// full pattern by the second cache: a product of two tiles does 8 flops for each byte that it reads.
//
// Tiles lie by columns and `Sums` by rows, so a tile is computed as its transpose.
#include "linalg/sparse/cuda/dataflow.cuh"
#include "linalg/sparse/cuda/kernels.h"
#include "linalg/sparse/cuda/triangles.cuh"

namespace hr::linalg::cuda {
namespace {

using hr::cuda::launch;
using hr::cuda::shared_memory;
using TileSums = Sums<kTileOrder>;

struct Tiles {
  double* values;
  __device__ double* operator[](int tile) const { return values + Index{tile} * kTileSize; }
};

/// Some columns of a panel.
template <int Width>
struct Strip {
  double* data;
  Index pitch;
  int width;

  __device__ Strip(const Strip<0>& panel, int number)
      : data(panel.data + Index{number} * Width), pitch(panel.pitch), width(min(Width, panel.width - number * Width)) {}
  explicit Strip(const ArrayView& panel)
      : data(panel.as<double>()), pitch(panel.strides[0]), width(static_cast<int>(panel.cols())) {}

  __device__ double* operator[](int tile_row) const { return data + tile_row * (kTileOrder * pitch); }
};
using Panel = Strip<0>;

/// out = -triangle sums, by way of `out`.
template <Lie Way, int Width>
__device__ __forceinline__ void finish(Sums<Width>& sums, const double* triangle, double* out, Index pitch, int width) {
  sums.store(-1, out, pitch, width);
  __syncthreads();
  const Factors term{triangle, out};
  sums.template add<Way, Lie::across>(&term, 1, kTileOrder, pitch, width);
  sums.store(1, out, pitch, width);
}

/// L_ij = (A_ij - sum over k < j of L_ik L_jk') inverse(L_jj').
__global__ void __launch_bounds__(kTileThreads, 2) factor_tiles(Board board, TileIndex index, Tiles l) {
  const int tile = index.by_column[board.take_ticket()];
  const int i = index.rows[tile];
  const int j = index.columns[tile];
  const int first = index.row_starts[j];
  TileSums sums;
  sums.load(-1, l[tile], kTileOrder);
  when_ready(
      board, index.diagonal(j) - first,
      [&](int k) {
        const int own = index.find(i, index.columns[first + k]);
        return own < 0 ? Term() : Term{{l[first + k], l[own]}, {first + k, own}};
      },
      [&](const Factors* terms, int count) {
        sums.add<Lie::across, Lie::across>(terms, count, kTileOrder, kTileOrder);
      });

  constexpr int kPitch = kTileOrder + 2;
  static_assert(sizeof(Divisor) + 8 * kTileOrder * kPitch <= TileSums::kSharedBytes);
  Divisor& triangle = *shared_memory<Divisor>();
  double* const rest = reinterpret_cast<double*>(&triangle + 1);
  sums.store(-1, rest, kPitch);
  __syncthreads();
  if (i != j) {
    board.await(index.diagonal(j));
    triangle.load(l[index.diagonal(j)]);
  }
  if (threadIdx.x < kTileOrder) {
    Row row;
#pragma unroll
    for (int k = 0; k < kTileOrder; ++k) row[k] = rest[k * kPitch + threadIdx.x];
    i == j ? factor_rows(row, triangle, l[tile]) : divide_row(row, triangle, l[tile] + threadIdx.x, kTileOrder);
  }
  board.publish(tile);
}

__global__ void __launch_bounds__(kTileThreads)
    invert_triangles(TileIndex index, Tiles l, Tiles inverses, double* logs) {
  __shared__ __align__(16) Divisor triangle;
  triangle.load(l[index.diagonal(blockIdx.x)]);
  if (threadIdx.x < kTileOrder) {
    Row row;
#pragma unroll
    for (int k = 0; k < kTileOrder; ++k) row[k] = k == threadIdx.x;
    divide_row(row, triangle, inverses[blockIdx.x] + threadIdx.x * kTileOrder, 1);
  } else if (const int lane = threadIdx.x - kTileOrder; lane < kWarp) {
    const double sum =
        hr::cuda::sum_over_lanes<kWarp>(log(triangle.diagonal[lane]) + log(triangle.diagonal[lane + kWarp]));
    if (lane == 0) logs[blockIdx.x] = -2 * sum;
  }
}

/// The terms A_ik x_k for the first `count` tiles of row i, or A_ki' x_k for those under its diagonal, from the last.
/// Result `strips` k + `strip` of the board is x_k, unless `strips` is zero.
template <Lie Way, int Width>
__device__ __forceinline__ void add_line(Sums<Width>& sums, const Board& board, const TileIndex& index, Tiles a, int i,
                                         int count, const Strip<Width>& x, int strips, int strip) {
  when_ready(
      board, count,
      [&](int at) {
        const int tile =
            Way == Lie::across ? index.row_starts[i] + at : index.by_column[index.column_starts[i + 1] - 1 - at];
        const int k = Way == Lie::across ? index.columns[tile] : index.rows[tile];
        return Term{{a[tile], x[k]}, {strips > 0 ? k * strips + strip : -1, -1}};
      },
      [&](const Factors* terms, int ready) {
        sums.template add<Way, Lie::across>(terms, ready, kTileOrder, x.pitch, x.width);
      });
}

/// x_i = inverse(L_ii) (b_i - sum over k < i of L_ik x_k); or, along the tiles, the same with L'.
template <Lie Way, int Width>
__global__ void __launch_bounds__(kTileThreads, 2)
    sweep_strips(Board board, TileIndex index, Tiles l, Tiles inverses, Panel panel, int strips) {
  // Few enough strips at a time that several rows run together, and share their reads of x in the second cache.
  constexpr int kTogether = 40;
  const int together = static_cast<int>(ceil_div(strips, ceil_div(strips, kTogether)));
  const int ticket = board.take_ticket();
  const int left = ticket / (together * index.side) * together;
  const int abreast = min(together, strips - left);
  const int strip = left + (ticket - left * index.side) % abreast;
  const int turn = (ticket - left * index.side) / abreast;
  const int i = Way == Lie::across ? turn : index.side - 1 - turn;
  const int* const starts = Way == Lie::across ? index.row_starts : index.column_starts;
  const Strip<Width> x(panel, strip);
  Sums<Width> sums;
  sums.load(-1, x[i], x.pitch, x.width);
  add_line<Way>(sums, board, index, l, i, starts[i + 1] - starts[i] - 1, x, strips, strip);
  finish<Way>(sums, inverses[i], x[i], x.pitch, x.width);
  board.publish(i * strips + strip);
}

__global__ void __launch_bounds__(kTileThreads, 2)
    multiply_strips(Board board, TileIndex index, Tiles a, Panel panel, Panel out, int strips) {
  const int ticket = board.take_ticket();
  const int i = ticket / strips;
  const Strip<kTileOrder> x(panel, ticket % strips);
  const Strip<kTileOrder> y(out, ticket % strips);
  TileSums sums;
  add_line<Lie::across>(sums, board, index, a, i, index.row_starts[i + 1] - index.row_starts[i], x, 0, 0);
  add_line<Lie::along>(sums, board, index, a, i, index.column_starts[i + 1] - index.column_starts[i] - 1, x, 0, 0);
  sums.store(1, y[i], y.pitch, y.width);
}

/// S_ij = ([i = j] inverse(L_jj)' - sum over k > j of S_ik L_kj) inverse(L_jj).
__global__ void __launch_bounds__(kTileThreads, 2)
    invert_tiles(Board board, TileIndex index, Tiles l, Tiles inverses, Tiles s) {
  const int place = index.count - 1 - board.take_ticket();
  const int tile = index.by_column[place];
  const int i = index.rows[tile];
  const int j = index.columns[tile];
  const int last = index.column_starts[j + 1] - 1;
  TileSums sums;
  if (i == j) sums.each([&](int row, int column, double& sum) { sum = -inverses[j][column * kTileOrder + row]; });
  const auto term_at = [&](int at) {
    const int k = index.rows[index.by_column[at]];
    const int known = index.find(max(i, k), min(i, k));
    return Term{{l[index.by_column[at]], s[known]}, {known, -1}};
  };
  when_ready(
      board, last - place, [&](int k) { return term_at(last - k); },
      [&](const Factors* terms, int count) { sums.add<Lie::along, Lie::along>(terms, count, kTileOrder, kTileOrder); });
  when_ready(
      board, place - index.column_starts[j], [&](int k) { return term_at(place - k); },
      [&](const Factors* terms, int count) {
        sums.add<Lie::along, Lie::across>(terms, count, kTileOrder, kTileOrder);
      });
  finish<Lie::along>(sums, inverses[j], s[tile], kTileOrder, kTileOrder);
  board.publish(tile);
}

__global__ void __launch_bounds__(kTileThreads, 2)
    add_tile_products(Board board, TileIndex index, double alpha, Panel a, Panel b, double beta, Tiles out) {
  const int tile = board.take_ticket();
  TileSums sums;
  const Factors term{b[index.columns[tile]], a[index.rows[tile]]};
  sums.add<Lie::along, Lie::along>(&term, 1, b.pitch, a.pitch, kTileOrder, a.width);
  sums.each(
      [&](int i, int j, double& sum) { sum = alpha * sum + (beta == 0 ? 0 : beta * out[tile][i * kTileOrder + j]); });
  sums.store(1, out[tile], kTileOrder);
}

Tiles tiles(const ArrayView& values) { return {values.as<double>()}; }

template <int Width = kTileOrder, class Kernel, class... Arguments>
void run(const Wave& wave, Kernel kernel, const Arguments&... arguments) {
  launch(wave.queue, kernel, {wave.tasks, kTileThreads, Sums<Width>::kSharedBytes}, Board{wave.board}, wave.index,
         arguments...);
}

template <int Width>
void sweep_as(const Wave& wave, Tiles values, Tiles inverses, bool backward, const ArrayView& panel) {
  run<Width>(wave, backward ? sweep_strips<Lie::along, Width> : sweep_strips<Lie::across, Width>, values, inverses,
             Panel(panel), static_cast<int>(ceil_div(panel.cols(), Width)));
}

}  // namespace

void factor(const Wave& wave, const ArrayView& values) { run(wave, factor_tiles, tiles(values)); }

void invert_selected(const Wave& wave, const ArrayView& values, const ArrayView& inverses, const ArrayView& out) {
  run(wave, invert_tiles, tiles(values), tiles(inverses), tiles(out));
}

void add_products(const Wave& wave, double alpha, const ArrayView& a, const ArrayView& b, double beta,
                  const ArrayView& out) {
  run(wave, add_tile_products, alpha, Panel(a), Panel(b), beta, tiles(out));
}

void sweep(const Wave& wave, const ArrayView& values, const ArrayView& inverses, bool backward, const ArrayView& panel,
           int width) {
  (width == 32   ? sweep_as<32>
   : width == 64 ? sweep_as<64>
                 : sweep_as<128>)(wave, tiles(values), tiles(inverses), backward, panel);
}

void multiply(const Wave& wave, const ArrayView& values, const ArrayView& panel, const ArrayView& out) {
  run(wave, multiply_strips, tiles(values), Panel(panel), Panel(out),
      static_cast<int>(ceil_div(panel.cols(), kTileOrder)));
}

void invert_diagonal(hr::cuda::Queue queue, const TileIndex& index, const ArrayView& values, const ArrayView& inverses,
                     const ArrayView& logs) {
  launch(queue, invert_triangles, {static_cast<unsigned>(index.side), kTileThreads}, index, tiles(values),
         tiles(inverses), logs.as<double>());
}

}  // namespace hr::linalg::cuda
