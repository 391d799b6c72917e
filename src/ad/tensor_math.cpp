// Element-wise arithmetic on tensors. What can be done on constants and ramps themselves touches no memory.
#include <algorithm>

#include "ad/shapes.h"
#include "ad/tensor.h"

namespace hr::ad {
namespace {

constexpr int kOperands = MapJob::kInputs + 1;

/// One loop of an operation, with each operand's stride. The result is the last of those.
struct Loop {
  Index extent = 1;
  std::array<Index, kOperands> strides{};
};

/// As few as can be, the fastest first.
std::vector<Loop> loops_of(const Tensor& out, std::initializer_list<Tensor> operands) {
  std::vector<Loop> loops;
  for (int axis = out.ndim() - 1; axis >= 0; --axis) {
    if (out.shape[axis] == 1) continue;
    Loop loop{out.shape[axis]};
    loop.strides.back() = out.strides[axis];
    for (int k = 0; const Tensor& operand : operands) {
      const int own = axis - (out.ndim() - operand.ndim());
      loop.strides.at(k++) = own >= 0 && operand.shape[own] != 1 ? operand.strides[own] : 0;
    }
    const auto continues = [&](Index outer, Index inner) { return outer == inner * loops.back().extent; };
    if (!loops.empty() && std::ranges::equal(loop.strides, loops.back().strides, continues)) {
      loops.back().extent *= loop.extent;
    } else {
      loops.push_back(loop);
    }
  }
  return loops;
}

MapJob::Operand operand_of(const Tensor& tensor) {
  return {.data = tensor.memory.get(), .offset = tensor.offset, .constant = tensor.constant, .dtype = tensor.dtype};
}

MapJob::Operand& operand(MapJob& job, int k) { return k < MapJob::kInputs ? job.in[k] : job.out; }

Shape shape_of(std::initializer_list<Tensor> operands) {
  Shape shape;
  for (const Tensor& operand : operands) shape = *common_shape(shape, operand.shape);
  return shape;
}

/// a + sign b, for two ramps.
Tensor add_ramps(const Tensor& a, Index sign, const Tensor& b) {
  Tensor sum = a.broadcast(shape_of({a, b}));
  const Tensor other = b.broadcast(sum.shape);
  sum.offset += sign * other.offset;
  for (int axis = 0; axis < sum.ndim(); ++axis) sum.strides[axis] += sign * other.strides[axis];
  return sum;
}

}  // namespace

void write(const Tensor& out, Op op, std::initializer_list<Tensor> operands, double s, double t) {
  if (out.size() == 0) return;
  MapJob job{.op = op, .inputs = static_cast<int>(operands.size()), .out = operand_of(out), .s = s, .t = t};
  std::ranges::transform(operands, job.in, operand_of);
  std::vector<Loop> loops = loops_of(out, operands);
  // The shortest loops that a job has no room for stay here.
  std::vector<Loop> outer;
  Index turns = 1;
  while (loops.size() > MapJob::kAxes) {
    const auto shortest = std::ranges::min_element(loops, {}, &Loop::extent);
    turns *= outer.emplace_back(*shortest).extent;
    loops.erase(shortest);
  }
  job.axes = std::max(1, static_cast<int>(loops.size()));
  for (int axis = 0; axis < std::ssize(loops); ++axis) {
    job.extents[axis] = loops[axis].extent;
    for (int k = 0; k < kOperands; ++k) operand(job, k).strides[axis] = loops[axis].strides.at(k);
  }
  for (Index turn = 0; turn < turns; ++turn) {
    MapJob own = job;
    for (Index rest = turn; const Loop& loop : outer) {
      for (int k = 0; k < kOperands; ++k) operand(own, k).offset += rest % loop.extent * loop.strides.at(k);
      rest /= loop.extent;
    }
    engine_at(out.place).map(out.place, own);
  }
}

Tensor map(Op op, std::initializer_list<Tensor> operands, double s, double t) {
  const Frame frame = operands.begin()->with(shape_of(operands));
  if (!std::ranges::all_of(operands, [](const Tensor& operand) { return operand.is_constant(); })) {
    Tensor out = Tensor::empty(frame);
    write(out, op, operands, s, t);
    return out;
  }
  double value = 0;
  with_float(frame.dtype, [&]<class T>(T result) {
    MapJob job{.op = op, .inputs = static_cast<int>(operands.size()), .s = s, .t = t};
    job.out = {.data = &result, .dtype = frame.dtype};
    std::ranges::transform(operands, job.in, operand_of);
    cpu_engine().map({}, job);
    value = result;
  });
  return Tensor::full(frame, value);
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  return a.is_ramp() && b.is_ramp() ? add_ramps(a, 1, b) : map(Op::add, {a, b});
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  return a.is_ramp() && b.is_ramp() ? add_ramps(a, -1, b) : map(Op::subtract, {a, b});
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  if (a.is_ramp() && b.is_ramp() && b.ndim() == 0) return add_ramps(integer(a, 0), b.offset, a);
  return map(Op::multiply, {a, b});
}

Tensor operator/(const Tensor& a, const Tensor& b) { return map(Op::divide, {a, b}); }

Tensor choose(const Tensor& mask, const Tensor& yes, const Tensor& no) {
  if (mask.is_constant()) return (mask.constant != 0 ? yes : no).broadcast(shape_of({mask, yes, no}));
  return map(Op::select, {mask.as_type(yes.dtype), yes, no});
}

}  // namespace hr::ad
