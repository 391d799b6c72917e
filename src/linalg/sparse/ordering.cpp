#include "linalg/sparse/ordering.h"

#include <amd.h>
#include <metis.h>
#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <utility>

#include "linalg/sparse/elimination.h"

namespace hr::linalg {
namespace {

static_assert(std::is_same_v<idx_t, int>, "METIS must be built with 32-bit indices");

std::vector<int> unchanged(const Graph& graph) {
  std::vector<int> order(graph.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// METIS seeds and draws from the C library's one `rand`, and takes two signals for its own errors, whose handlers it
/// puts back as if for one use. This gives it its turn, and leaves the process as it was.
class MetisTurn {
 public:
  MetisTurn() : lock_(turns()), outer_random_(initstate(1, random_.data(), random_.size())) {
    for (auto& [number, action] : signals_) sigaction(number, nullptr, &action);
  }
  MetisTurn(const MetisTurn&) = delete;
  MetisTurn& operator=(const MetisTurn&) = delete;
  ~MetisTurn() {
    for (const auto& [number, action] : signals_) sigaction(number, &action, nullptr);
    setstate(outer_random_);
  }

 private:
  static std::mutex& turns() {
    static std::mutex mutex;
    const auto unlock = [] { mutex.unlock(); };
    [[maybe_unused]] static const int kWatched = pthread_atfork([] { mutex.lock(); }, unlock, unlock);
    return mutex;
  }

  std::scoped_lock<std::mutex> lock_;
  alignas(int) std::array<char, 128> random_{};  // As large as the C library's own state, for the same numbers.
  char* outer_random_;
  std::array<std::pair<int, struct sigaction>, 2> signals_{{{SIGTERM, {}}, {SIGABRT, {}}}};
};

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
  const auto dissect = [&] {
    const MetisTurn turn;
    return METIS_NodeND(&size, const_cast<int*>(graph.starts.data()), const_cast<int*>(graph.neighbors.data()), nullptr,
                        nullptr, order.data(), places.data());
  };
  int status = dissect();
  if (status == METIS_ERROR) {  // It has caught a SIGTERM that was meant for the program.
    static_cast<void>(std::raise(SIGTERM));
    status = dissect();
  }
  if (status != METIS_OK) {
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
