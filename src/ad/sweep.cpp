#include "ad/sweep.h"

#include "ad/shapes.h"

namespace hr::ad {

Index Sweep::rows() const { return size_of(extents); }

std::vector<double> Sweep::invariants(std::span<const double> inputs) const {
  constexpr Index kLanes = 8;  // Of the longest vector.
  std::vector<double> registers(program.registers() * kLanes);
  for (const Number& number : numbers) registers[number.variable * kLanes] = inputs[number.input];
  program.run(0, registers.data(), kLanes);
  std::vector<double> values;
  values.reserve(program.invariants().size());
  for (const int invariant : program.invariants()) values.push_back(registers[invariant * kLanes]);
  return values;
}

}  // namespace hr::ad
