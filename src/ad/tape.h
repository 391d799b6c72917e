// What a scheme did, step by step. An operation on a recorded array computes nothing: it adds a step here.
#pragma once

#include <deque>
#include <mutex>

#include "ad/state.h"

namespace hr::ad {

using States = std::vector<State>;
/// A step's result from its operands, operation by operation.
using Replay = std::function<State(const States&)>;

struct Step {
  enum class Kind : std::uint8_t {
    unknown,   ///< Input `number`, like the next two.
    argument,  ///< An array that changes from call to call.
    number,
    constant,  ///< The `tensor`.
    formula,   ///< `op` of operands that broadcast.
    view,      ///< The operand's flat places that the ramp `tensor` names.
    gather,    ///< The same for stored places, where a negative one gives `fill`.
    overlay,   ///< `fill`, and over it each operand in turn at its corner.
    total,     ///< Sums, in which each element of the operand counts once.
    other,
  };

  Kind kind = Kind::other;
  Frame frame;
  Replay replay;
  Op op = Op::convert;
  Tensor tensor;
  double fill = 0;
  std::vector<Shape> corners;
  int number = 0;

  /// Of a step that no kernel can hold: what the user called, for messages.
  std::string_view name;
  /// For `other`: rows that have all the entries that the step's ever can, given such operands with coefficients that
  /// are all positive. Without it the entries move with the data.
  Replay widest;

  // The tape fills in the rest.
  std::vector<int> operands;
  bool varies = false;      ///< It has derivatives.
  bool is_uniform = false;  ///< It is one number throughout.
  bool is_local = true;     ///< Its derivatives come by no `total` or `other`.

  bool is_barrier() const { return kind >= Kind::total; }
  /// Whether derivatives pass from that operand to the result.
  bool carries(int operand) const;
};

class Tape : public std::enable_shared_from_this<Tape> {
 public:
  Tape(Index n_vars, int order) : n_vars_(n_vars), order_(order) {}

  /// Inputs are numbered as they are made.
  State input(Step::Kind kind, const Frame& frame);
  State add(Step step, const States& operands);
  /// The step that a state stands for. One that was not recorded becomes a constant.
  int step_of(const State& state);
  /// From here on it takes no step, and threads may share it.
  void close();

  Index n_vars() const { return n_vars_; }
  int order() const { return order_; }
  int size() const { return static_cast<int>(steps_.size()); }
  const Step& operator[](int step) const { return steps_[step]; }

 private:
  State append(Step step);

  Index n_vars_;
  int order_;
  int inputs_ = 0;
  bool is_closed_ = false;
  std::deque<Step> steps_;
  std::mutex mutex_;  // A scheme may have threads of its own.
};

bool is_recorded(const States& operands);
/// On the tape of those operands that are recorded.
State record(Step step, const States& operands);
inline State record(Op op, const Frame& frame, const States& operands, Replay replay) {
  return record({.kind = Step::Kind::formula, .frame = frame, .replay = std::move(replay), .op = op}, operands);
}

/// `op` of the values alone: a plain array, with no derivatives. The operands are aligned.
State plain_result(Op op, const States& operands);
/// Throws `NotRecordable` if there are no values to read.
const State& concrete(std::string_view name, const State& state);

}  // namespace hr::ad
