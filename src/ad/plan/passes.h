// The fused passes that compute some steps of a recording, with their derivatives: one for each box of rows that read
// alike, and one for the rest, such as a boundary.
#pragma once

#include "ad/plan/lowering.h"
#include "ad/sweep.h"

namespace hr::ad {

struct Pass {
  /// Its arrays for `first` and `starts` are left to the owner.
  Sweep sweep;
  /// Shaped as the sweep, and beside the recording: each row's number, and the unknown of each first derivative, or -1.
  Tensor rows;
  std::vector<Tensor> columns;
  /// At order 2, the derivatives that follow: each is by two of those.
  std::vector<std::pair<int, int>> pairs;
  /// That it is a box, in every row of which the columns ascend.
  bool is_sorted = false;
};

class Passes {
 public:
  /// `room` bounds the entries of tables, and so the time and memory that they take.
  Passes(Recording recording, Index room) : recording_(std::move(recording)), room_(room) {}

  /// The number of a new array for the sweeps: this one, or one that each run is given.
  int add_array(const Tensor& fixed = {});
  /// Adds passes that write a step's values to an array from `offset` on, and give the derivatives of `weight` times
  /// them. Its rows are numbered from `first_row`. Throws `NotFusable`.
  void cover(int step, int array, Index offset, Index first_row, double weight = 1);
  std::vector<Pass>& all() { return passes_; }
  const std::vector<Pass>& all() const { return passes_; }
  /// Once their sweeps are complete.
  void compile();

  /// What the sweeps of one run read and write.
  struct Operands {
    std::vector<void*> arrays;
    std::vector<double> numbers;
    States made;  ///< The steps that had to be computed beforehand.
  };

  /// From the values of each input. The arrays that are neither those nor fixed are left to the caller.
  Operands operands(const std::vector<Tensor>& inputs) const;
  /// Queues the passes that are sorted, or the others.
  void run(const Place& place, const SweepJob& job, bool sorted) const;

 private:
  struct Target {
    int step;
    int array;
    Index offset;
    Index first_row;
    double weight;
  };

  /// None if the rows are no box worth having. What the box sheds goes to `left`.
  std::optional<Tensor> box_in(const Tensor& rows, int step, std::vector<Tensor>& left) const;
  void add_pass(const Target& target, Region& region);
  int array_of(int step);

  Recording recording_;
  Index room_;
  std::vector<Pass> passes_;
  std::vector<std::unique_ptr<Sweeper>> sweepers_;
  std::vector<Tensor> arrays_;
  std::map<int, int> arrays_of_steps_;
};

}  // namespace hr::ad
