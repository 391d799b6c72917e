// Coarse matrices are P' A P, one axis at a time. A cycle smooths twice before and twice after.
// Floor: four reads of each level's stencil, about 330 bytes a node for nine points in float32.
#include "ad/solve/multigrid.h"

#include <algorithm>
#include <map>

#include "ad/solve/direct.h"

namespace hr::ad {
namespace {

constexpr Index kLevelVectors = 4;

bool is_halved(int extent) { return extent >= Multigrid::kLeastHalved; }

/// float32 resolves the smoothest mode, whose eigenvalue falls as the square of the side, up to here.
DType precision_for(const Node& extents) {
  constexpr int kLongestSide = 2560;
  return std::ranges::max(extents) <= kLongestSide ? DType::float32 : DType::float64;
}

/// The stencil that results from halving one axis, and how its entries come about.
template <class T>
struct Halving {
  using Term = typename task::Coarsen<T>::Term;

  Node extents;
  std::vector<Node> offsets{Node{}};
  std::vector<Term> terms;
  int reach = 0;
  Index inner = 1;  ///< Between neighbours along the axis.

  Halving(const Node& fine, const std::vector<Node>& fine_offsets, int axis) : extents(fine) {
    extents[axis] /= 2;
    for (int later = axis + 1; later < task::kGridAxes; ++later) inner *= fine[later];
    const Index pitch = pitch_of(fine);
    std::map<Node, int> slots{{Node{}, 0}};
    for (int from = 0; from < std::ssize(fine_offsets); ++from) {
      for (int sides = 0; sides < 9; ++sides) {
        const int row_side = sides / 3 - 1;
        const int column_side = sides % 3 - 1;
        Node offset = fine_offsets[from];
        const int distance = row_side + offset[axis] - column_side;
        offset[axis] = distance / 2;
        if (distance % 2 != 0 || std::abs(offset[axis]) >= extents[axis]) continue;
        const auto [slot, is_new] = slots.emplace(offset, static_cast<int>(offsets.size()));
        if (is_new) offsets.push_back(offset);
        const double weight = (row_side == 0 ? 1 : 0.5) * (column_side == 0 ? 1 : 0.5);
        terms.push_back({from * pitch + row_side * inner, weight, slot->second, offset[axis], row_side, column_side});
        reach = std::max(reach, std::abs(offset[axis]));
      }
    }
    std::ranges::sort(
        terms, {}, [](const Term& term) { return std::tuple(term.to, term.source, term.row_side, term.column_side); });
    for (Term& term : terms)
      term.siblings = static_cast<int>(std::ranges::equal_range(terms, term.to, {}, &Term::to).size());
  }
};

template <class T>
StencilMatrix halved(const StencilMatrix& fine, int axis, const task::Interpolation& along) {
  using Term = typename Halving<T>::Term;
  const Halving<T> plan(fine.extents, fine.offsets, axis);
  StencilMatrix coarse(fine.place(), fine.values.dtype, plan.extents, plan.offsets);
  const Tensor terms = upload_bytes(fine.place(), plan.terms.data(), std::ssize(plan.terms) * Index{sizeof(Term)});
  run(fine.place(), {coarse.size(), 1, std::ssize(plan.terms)},
      task::Coarsen<T>{fine.read<T>(), along, plan.inner, static_cast<const Term*>(terms.data()),
                       static_cast<int>(plan.terms.size()), plan.reach, coarse.pitch(), coarse.values.as<T>()});
  return coarse;
}

/// Masked nodes leave coarse rows that are empty or dependent. A slightly larger diagonal makes the matrix regular, and
/// what it magnifies does not reach the fine grid.
Tensor inverse_of(const StencilMatrix& matrix) {
  constexpr double kLoading = 1 + 1e-5;
  const Index n = matrix.size();
  const std::vector<double> values = download<double>(matrix.values);
  std::vector<double> dense(n * n);
  for (Index i = 0; i < n; ++i) {
    for (int k = 1; k < matrix.count(); ++k) {
      const double value = values[k * matrix.pitch() + i];
      if (value != 0) dense[(i + matrix.flattened(matrix.offsets[k])) * n + i] += value;
    }
    dense[i * n + i] += values[i] == 0 ? 1 : kLoading * values[i];
  }
  return upload(matrix.place(), dense_inverse(dense, n));
}

}  // namespace

Multigrid::Level::Level(StencilMatrix own) : matrix(std::move(own)) {
  const std::vector<Tensor> vectors = matrix.vectors(kLevelVectors);
  std::tie(weights, b, x, spare) = std::tie(vectors[0], vectors[1], vectors[2], vectors[3]);
  with_float(weights.dtype, [&]<class T>(T) {
    run(matrix.place(), {matrix.size(), 1, matrix.count()},
        task::SmoothingWeights<T>{matrix.read<T>(), weights.as<T>()});
  });
}

// An end node follows its one parent as far as its own row would have it: by its coupling inwards, over that plus what
// its row sum has more than its neighbour's. That is a half beside a fixed boundary, and one beside a free one.
Multigrid::Transfer Multigrid::transfer_for(const StencilMatrix& matrix) {
  constexpr int kSamples = 16;
  constexpr float kLeastWeight = 0.1F;
  const Node& extents = matrix.extents;
  const auto over_samples = [&](const auto& visit) {
    for (int face = 0; face < 2 * task::kGridAxes; ++face) {
      for (int sample = 0; is_halved(extents.at(face / 2)) && sample < kSamples; ++sample)
        visit(face / 2, face % 2, sample);
    }
  };
  std::vector<Index> places;
  over_samples([&](int axis, int side, int sample) {
    Node node{};
    for (int other = 0; other < task::kGridAxes; ++other) {
      node.at(other) =
          static_cast<int>(Index{extents.at(other)} * (2 * (sample * (4 * other + 1) % kSamples) + 1) / (2 * kSamples));
    }
    for (int depth = 0; depth < 2; ++depth) {
      node.at(axis) = side == 0 ? depth : extents.at(axis) - 1 - depth;
      for (int k = 0; k < matrix.count(); ++k) places.push_back(k * matrix.pitch() + matrix.flattened(node));
    }
  });
  const std::vector<double> rows = download<double>(gather(matrix.values, upload(matrix.place(), places)));

  std::array<std::array<double, 2>, task::kGridAxes> inward{};
  std::array<std::array<double, 2>, task::kGridAxes> excess{};
  const double* row = rows.data();
  over_samples([&](int axis, int side, int /*sample*/) {
    for (int k = 0; k < matrix.count(); ++k) {
      const int step = matrix.offsets[k].at(axis);
      if (step != 0 && 2 * std::abs(step) < extents.at(axis)) inward.at(axis).at(side) -= row[k];
      if (row[0] != 0) excess.at(axis).at(side) += row[k] - row[matrix.count() + k];
    }
    row += 2 * matrix.count();
  });
  Transfer transfer{};
  for (int axis = 0; axis < task::kGridAxes; ++axis) {
    const int n = extents.at(axis);
    transfer.at(axis) = {n, is_halved(n) ? n / 2 : n};
    for (int side = 0; side < 2; ++side) {
      const double in = inward.at(axis).at(side);
      const auto weight = static_cast<float>(in / (in + std::max(excess.at(axis).at(side), 0.0)));
      transfer.at(axis).ends[side] = in > 0 ? std::max(weight, kLeastWeight) : 0.5F;
    }
  }
  return transfer;
}

Multigrid::Multigrid(const GridOperator& fine) : signs_(fine.signs) {
  const StencilMatrix& given = fine.matrix;
  with_float(precision_for(given.extents), [&]<class T>(T) {
    StencilMatrix matrix(given.place(), dtype_of<T>, given.extents, given.offsets);
    run(given.place(), {given.count(), given.size()},
        task::Truncate<T>{given.read<double>(), signs_.as<double>(), matrix.values.as<T>()});
    while (std::ranges::any_of(matrix.extents, is_halved)) {
      const Transfer transfer = levels_.emplace_back(matrix).from_coarse = transfer_for(matrix);
      for (int axis = 0; axis < task::kGridAxes; ++axis) {
        if (transfer.at(axis).halves()) matrix = halved<T>(matrix, axis, transfer.at(axis));
      }
    }
    inverse_ = inverse_of(levels_.emplace_back(matrix).matrix);
  });
}

Index Multigrid::bytes(const Node& extents, const std::vector<Node>& offsets) {
  const DType dtype = precision_for(extents);
  Node level = extents;
  std::vector<Node> stencil = offsets;
  const auto stencil_bytes = [&] { return vector_bytes(level, {}, dtype, std::ssize(stencil)); };
  Index kept = 0;
  Index passing = 0;
  for (;;) {
    kept += stencil_bytes() + vector_bytes(level, stencil, dtype, kLevelVectors);
    if (std::ranges::none_of(level, is_halved)) return kept + passing;
    Index on_the_way = 0;
    for (int axis = 0; axis < task::kGridAxes; ++axis) {
      if (!is_halved(level.at(axis))) continue;
      const Halving<float> plan(level, stencil, axis);
      level = plan.extents;
      stencil = plan.offsets;
      on_the_way += stencil_bytes();
    }
    passing = std::max(passing, on_the_way);
  }
}

template <class T>
void Multigrid::cycle(const Tensor& residual, const Tensor& out) const {
  const Level& top = levels_.front();
  const Level& bottom = levels_.back();
  const Place& place = top.matrix.place();
  run(place, {top.matrix.size(), 1, 2},
      task::Enter<T>{residual.as<double>(), signs_.as<double>(), top.weights.as<T>(), top.b.as<T>(),
                     top.spare.as<T>()});
  for (const Level* level = &top; level != &bottom; ++level) {
    const Level& coarse = level[1];
    const auto [z, y, x] = level->from_coarse;
    level->matrix.relax(level->spare, &level->b, &level->weights, level->x);
    level->matrix.relax(level->x, &level->b, nullptr, level->spare);
    run(place, coarse.matrix.lines(9),
        task::Restrict<T>{
            {z, y, x}, level->spare.as<T>(), coarse.weights.as<T>(), coarse.b.as<T>(), coarse.spare.as<T>()});
  }
  const Index order = bottom.matrix.size();
  run(place, {order, 1, order}, task::ApplyDense<T>{inverse_.as<double>(), order, bottom.b.as<T>(), bottom.x.as<T>()});
  for (const Level* coarse = &bottom; coarse != &top; --coarse) {
    const Level& level = coarse[-1];
    const auto [z, y, x] = level.from_coarse;
    run(place, level.matrix.lines(4), task::Prolong<T>{{z, y, x}, coarse->x.as<T>(), level.x.as<T>()});
    level.matrix.relax(level.x, &level.b, &level.weights, level.spare);
    level.matrix.relax(level.spare, &level.b, &level.weights, level.x);
  }
  run(place, {top.matrix.size(), 1, 2}, task::Leave<T>{top.x.as<T>(), signs_.as<double>(), out.as<double>()});
}

void Multigrid::operator()(const Tensor& residual, const Tensor& out) const {
  with_float(levels_.front().x.dtype, [&]<class T>(T) { cycle<T>(residual, out); });
}

}  // namespace hr::ad
