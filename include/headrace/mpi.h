// A `Communicator` over MPI. Only programs that include this header link MPI: the library does not.
#pragma once

#include <mpi.h>

#include <memory>

#include "headrace/communicator.h"

namespace hr {

/// Collective. It works on a duplicate, so that no message of the library meets one of yours.
inline Communicator from_mpi(MPI_Comm given) {
  const std::shared_ptr<MPI_Comm> own(new MPI_Comm(MPI_COMM_NULL), [](MPI_Comm* comm) {
    int is_finalized = 0;
    MPI_Finalized(&is_finalized);
    if (is_finalized == 0 && *comm != MPI_COMM_NULL) MPI_Comm_free(comm);
    delete comm;
  });
  MPI_Comm_dup(given, own.get());
  MPI_Comm_set_errhandler(*own, MPI_ERRORS_ARE_FATAL);

  Communicator result;
  MPI_Comm_rank(*own, &result.rank);
  MPI_Comm_size(*own, &result.size);
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(*own, MPI_COMM_TYPE_SHARED, result.rank, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &result.node_rank);
  MPI_Comm_size(node, &result.node_size);
  MPI_Comm_free(&node);

  const auto reduction = [own](MPI_Op op) {
    return [own, op](std::span<double> values) {
      MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, op, *own);
    };
  };
  result.sum = reduction(MPI_SUM);
  result.maximum = reduction(MPI_MAX);
  result.broadcast = [own](std::span<std::byte> bytes, int root) {
    MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, root, *own);
  };
  result.exchange = [own](const Communicator::Transfers& sends, const Communicator::Transfers& receives) {
    std::vector<MPI_Request> requests;
    requests.reserve(sends.size() + receives.size());
    for (const auto& [peer, bytes] : receives) {
      MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, *own, &requests.emplace_back());
    }
    for (const auto& [peer, bytes] : sends) {
      MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, *own, &requests.emplace_back());
    }
    return
        [requests]() mutable { MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE); };
  };
  return result;
}

}  // namespace hr
