#include "linalg/sparse/ordering.h"

#include <amd.h>
#include <metis.h>

#include <numeric>
#include <utility>

#include "linalg/sparse/elimination.h"
#include "linalg/sparse/metis_turn.h"

namespace hr::linalg {
namespace {

static_assert(std::is_same_v<idx_t, int>, "METIS must be built with 32-bit indices");

std::vector<int> unchanged(const Graph& graph) {
  std::vector<int> order(graph.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// `visit(row, column)` for the entries below the diagonal of the reordered matrix, row by row.
template <class Visit>
void over_entries(Call& call, const Graph& graph, std::span<const int> order, const Visit& visit) {
  const std::vector<int> places = places_in(order);
  for (int row = 0; row < graph.size(); ++row) {
    if (row % kTileOrder == 0) call.poll();
    for (const int neighbor : graph.around(order[row])) {
      if (places[neighbor] < row) visit(row, places[neighbor]);
    }
  }
}

}  // namespace

std::vector<int> minimum_degree_order(const Call& call, const Graph& graph) {
  std::vector<int> order = unchanged(graph);
  if (graph.neighbors.empty()) return order;
  std::array<double, AMD_CONTROL> control{};
  amd_defaults(control.data());
  control[AMD_DENSE] = -1;  // By default it leaves long rows unordered, and here all rows may be long.
  if (amd_order(graph.size(), graph.starts.data(), graph.neighbors.data(), order.data(), control.data(), nullptr) < 0) {
    call.fail<MemoryError>(R"(AMD has too little memory for {} entries; use ordering="sorted".)",
                           graph.neighbors.size());
  }
  return order;
}

std::vector<int> dissection_order(const Call& call, const Graph& graph) {
  std::vector<int> order = unchanged(graph);
  if (graph.neighbors.empty()) return order;
  std::vector<int> places(order.size());
  int size = graph.size();
  const MetisTurn turn;
  if (METIS_NodeND(&size, const_cast<int*>(graph.starts.data()), const_cast<int*>(graph.neighbors.data()), nullptr,
                   nullptr, order.data(), places.data()) != METIS_OK) {
    call.fail<MemoryError>(R"(METIS has too little memory for {} entries; use ordering="sorted".)",
                           graph.neighbors.size());
  }
  return order;
}

std::vector<int> places_in(std::span<const int> order) {
  std::vector<int> places(order.size());
  for (int place = 0; place < std::ssize(order); ++place) places[order[place]] = place;
  return places;
}

Index factor_entries(Call& call, const Graph& graph, std::span<const int> order) {
  EliminationTree tree(graph.size());
  Index entries = graph.size();
  over_entries(call, graph, order,
               [&](int row, int column) { tree.add(row, column, [&](int /*found*/) { ++entries; }); });
  return entries;
}

TilePattern factor_tiles(Call& call, const Graph& graph, std::span<const int> order) {
  std::vector<std::vector<int>> nonzero(ceil_div(graph.size(), kTileOrder));
  std::vector<int> seen_in(nonzero.size(), -1);
  over_entries(call, graph, order, [&](int row, int column) {
    const int i = row / kTileOrder;
    const int j = column / kTileOrder;
    if (j < i && std::exchange(seen_in[j], i) != i) nonzero[i].push_back(j);
  });
  return TilePattern::with_fill(nonzero);
}

}  // namespace hr::linalg
