// How the processes that share one fit or one flow reach each other. headrace/mpi.h fills one in from MPI.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace hr {

/// Every rank makes the same calls in the same order, from the thread that called the library, on host memory of at
/// most 1 GiB. The default is one process alone.
struct Communicator {
  struct Transfer {
    int peer = 0;
    std::span<std::byte> bytes;
  };
  using Transfers = std::vector<Transfer>;

  int rank = 0;
  int size = 1;
  /// Among the ranks of this machine, which share out its cores, memory and GPUs.
  int node_rank = 0;
  int node_size = 1;

  /// Element by element and in place. All ranks must get the same bits.
  std::function<void(std::span<double>)> sum;
  std::function<void(std::span<double>)> maximum;
  std::function<void(std::span<std::byte>, int root)> broadcast;
  /// Starts all the transfers, and gives a function that waits for them. Between two ranks they arrive in order.
  std::function<std::function<void()>(const Transfers& sends, const Transfers& receives)> exchange;
};

}  // namespace hr
