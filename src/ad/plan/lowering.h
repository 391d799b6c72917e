// From a step of a tape to the formula of one of its rows. Slices, shifts and pads end up in the places that the leaves
// read, and equal leaves are one variable.
#pragma once

#include "ad/plan/regions.h"
#include "ad/plan/replay.h"
#include "expr/graph.h"

namespace hr::ad {

class Formula {
 public:
  /// A variable of the graph, which has its number.
  struct Leaf {
    enum class Kind : std::uint8_t {
      number,
      load,
      presence,  ///< One for the rows that have places, and zero for the rest.
    };

    Kind kind = Kind::load;
    int step = 0;
    Places places = 0;
  };

  /// Throws `NotFusable`. If a box shrinks or gives up on the way, the formula is of no use.
  Formula(const Recording& recording, int step, Region& region);

  expr::Graph& graph() { return graph_; }
  expr::Value value() const { return value_; }
  const std::vector<Leaf>& leaves() const { return leaves_; }
  /// In which it is computed.
  DType dtype() const { return dtype_; }
  /// Throws `NotFusable` if the graph has outgrown a kernel.
  void require_small() const;

 private:
  expr::Value at(int step, Places places, int depth);
  expr::Value computed(int number, Places places, int depth);
  expr::Value applied(const Step& step, Places places, int depth);
  /// `fill`, but for the rows that have places in one of the operands.
  expr::Value assembled(const Step& step, Places places, const std::vector<Places>& in_operands, int depth);
  expr::Value leaf(Leaf::Kind kind, int step, Places places);

  const Recording& recording_;
  Region& region_;
  DType dtype_ = DType::float32;
  expr::Graph graph_;
  expr::Value value_;
  std::vector<Leaf> leaves_;
  std::map<std::tuple<Leaf::Kind, int, Places>, int> leaf_numbers_;
  std::map<std::pair<int, Places>, expr::Value> known_;
  /// The first step to have read a constant's memory, which stands for the others.
  std::map<const void*, int> readers_;
};

}  // namespace hr::ad
