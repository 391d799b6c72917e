#include "ad/plan/recording.h"

#include <algorithm>

namespace hr::ad {

Recording record(std::string_view name, const Scheme& scheme, const std::vector<Tensor>& inputs,
                 std::size_t unknown_count, int order) {
  Index n_vars = 0;
  for (std::size_t k = 0; k < unknown_count; ++k) n_vars += inputs[k].size();
  const auto tape = std::make_shared<Tape>(n_vars, order);
  const std::unique_ptr<Tape, decltype([](Tape* own) { own->close(); })> closer(tape.get());
  std::vector<Dual> u;
  std::vector<Dual> args;
  for (const Tensor& input : inputs) {
    if (u.size() < unknown_count) {
      u.emplace_back(tape->input(Step::Kind::unknown, input));
    } else {
      args.emplace_back(tape->input(input.is_constant() ? Step::Kind::number : Step::Kind::argument, input));
    }
  }
  Recording recording{tape, {}, inputs[0].place};
  for (const State& result : checked_results(name, scheme(u, args), u[0].state())) {
    recording.results.push_back(tape->step_of(result));
  }
  return recording;
}

States checked_results(std::string_view name, std::vector<Dual> results, const State& like) {
  if (results.empty()) fail(name, "the function gave no arrays.");
  if (std::ranges::none_of(results, [](const Dual& result) { return result.order() > 0; })) {
    fail(name,
         "the function gave a plain array, which has no derivatives; compute it from its argument, not from .value.");
  }
  State among = like.with(scalar(like.value, 0));
  among.is_weak = true;
  results.emplace_back(among);
  States states = aligned(name, results);
  states.pop_back();
  if (states[0].n_vars != like.n_vars) {
    fail(name, "the function's result depends on {} unknowns, but its argument has {}.", states[0].n_vars, like.n_vars);
  }
  return states;
}

}  // namespace hr::ad
