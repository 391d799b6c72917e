// Orders of elimination for a sparse symmetric matrix, and what each would cost. An order lists the vertices as they
// go.
#pragma once

#include "linalg/sparse/pattern.h"
#include "runtime/call.h"

namespace hr::linalg {

/// The matrix's entries off the diagonal, in both triangles. Each vertex's neighbors ascend.
struct Graph {
  std::vector<int> starts;
  std::vector<int> neighbors;

  int size() const { return static_cast<int>(starts.size()) - 1; }
  std::span<const int> around(int vertex) const {
    return std::span(neighbors).subspan(starts[vertex], starts[vertex + 1] - starts[vertex]);
  }
};

/// Approximate minimum degree, by AMD.
std::vector<int> minimum_degree_order(const Call& call, const Graph& graph);
/// Nested dissection, by METIS.
std::vector<int> dissection_order(const Call& call, const Graph& graph);

/// The place of each vertex in an order.
std::vector<int> places_in(std::span<const int> order);

/// The entries of the Cholesky factor, with its diagonal.
Index factor_entries(Call& call, const Graph& graph, std::span<const int> order);
TilePattern factor_tiles(Call& call, const Graph& graph, std::span<const int> order);

}  // namespace hr::linalg
