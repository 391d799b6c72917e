// Where a curved boundary cuts the steps of a grid.
#pragma once

#include <map>
#include <mutex>

#include "ad/offsets.h"
#include "runtime/fork_safe_mutex.h"

namespace hr::ad {

class Dirichlet::Geometry {
 public:
  /// For a step from each inside node. All are shaped as the grid.
  struct Cut {
    Tensor is_whole;  ///< 1 where the step ends inside, and 0 where it is cut.
    Tensor length;    ///< t, in units of h.
    Tensor data;      ///< g, where it is cut.
  };

  Geometry(Function level, Function g, std::vector<std::vector<double>> axes);

  const Shape& shape() const { return shape_; }
  /// Throws unless the grid is this one.
  void require_grid(std::string_view name, const Shape& shape, double h) const;
  const std::vector<std::uint8_t>& inside() const { return inside_; }

  // On the grid's device and of its type.
  Tensor inside(const Frame& grid);
  Cut cut(const Offset& offset, const Frame& grid);

 private:
  /// Points (d, m), by rows.
  using Points = std::vector<double>;

  std::vector<double> evaluate(const Function& function, std::string_view name, const Points& points) const;
  /// Whether each is inside by more than a hair, along every axis.
  std::vector<std::uint8_t> are_inside(const Points& points) const;
  /// The nodes, each moved by its share of its step. `steps` is (d, all nodes).
  Points moved(const Extents& nodes, const Extents& steps, const std::vector<double>& shares) const;
  std::vector<double> first_crossings(const Extents& nodes, const Extents& steps) const;
  Cut find_cut(const Extents& steps, const Frame& grid) const;

  Function level_;
  Function g_;
  std::vector<std::vector<double>> axes_;
  Shape shape_;
  double spacing_ = 0;
  std::vector<std::uint8_t> inside_;

  ForkSafeMutex mutex_;
  /// By steps, type and device. No steps stand for the mask.
  std::map<std::tuple<Extents, DType, std::string>, Cut> known_;
};

}  // namespace hr::ad
