// What stands behind DivergenceFree and Reconstruction.
#pragma once

#include <list>
#include <mutex>

#include "operators/stencil/engine.h"
#include "operators/stencil/neighbors.h"
#include "runtime/fork_safe_mutex.h"

namespace hr::operators {

struct DivergenceFree::State {
  FieldOptions options;
  Array nodes;
  Array given;  ///< The same in the type that they came in, whose rounding says which coincide.
  stencil::Domain domain;
  int size = 0;  ///< Of a stencil, unless the caller gives the stencils.
  std::vector<stencil::Polynomial> basis;
  std::optional<stencil::Neighbors> neighbors;

  std::vector<double> time_weights(const Call& call, double time) const;
};

struct Reconstruction::State {
  std::shared_ptr<const DivergenceFree::State> field;
  Array points;
  int size = 0;
  bool is_centered_on_node = false;
  /// Every point has all the nodes, so that one factorisation serves.
  bool is_global = false;
  std::vector<int> stencils;
  std::vector<int> stencil_of;
  std::vector<int> node_at;      ///< The node that each point is, or -1.
  std::vector<Index> sensitive;  ///< As the first weights showed.

  /// What one device has. Weights are made on their first use there.
  struct Placed {
    Array stencils;
    Array stencil_of;
    Array node_at;
    std::array<std::optional<Array>, 2> weights;  ///< Of values, and of Jacobians.
  };

  Index count() const { return points.rows(); }
  /// On the device of a placed call.
  Placed place(Call& call, bool jacobian);
  /// Any array on the GPU that has the weights already.
  ArrayView home();
  std::vector<Index> ranks(Call& call) const;

 private:
  ForkSafeMutex mutex_;
  std::list<Placed> placed_;
};

namespace stencil {

std::unique_ptr<Engine> make_engine(Call& call);
/// For choosing a device.
double weighing_operations(Index stencils, Index values);

}  // namespace stencil
}  // namespace hr::operators
