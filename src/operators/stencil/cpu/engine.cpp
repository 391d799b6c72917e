#include "operators/stencil/engine.h"

#include "linalg/cpu/blas.h"
#include "linalg/cpu/serial.h"
#include "operators/stencil/cpu/loops.h"
#include "runtime/cpu/dealing.h"
#include "runtime/cpu/threads.h"

namespace hr::operators::stencil {
namespace {

ArrayView view_of(const Block& block) {
  ArrayView view(block.data, {block.rows, block.cols});
  view.strides = {block.down, block.across};
  return view;
}

/// A crew of one, on BLAS.
struct Thread {
  static constexpr bool kPivotsByRows = false;

  static void meet() {}
  template <class Task>
  void each(int count, const Task& task) const {
    for (int i = 0; i < count; ++i) task(i);
  }
  template <class Task>
  void each(int rows, int cols, const Task& task) const {
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < cols; ++j) task(i, j);
    }
  }
  static Claim eliminate(const Block& block, double nil) { return cpu::eliminate(block, nil); }
  static void multiply(double alpha, const Block& a, const Block& b, const Block& c, const Block& out) {
    for (int i = 0; i < c.rows && c.data != out.data; ++i) std::copy_n(&c(i, 0), c.cols, &out(i, 0));
    linalg::multiply_serially(alpha, view_of(a), view_of(b), c.data != nullptr ? 1 : 0, view_of(out));
  }
  static void divide(const Block& triangle, bool is_lower, const Block& out) {
    linalg::divide_serially(view_of(triangle), is_lower ? linalg::Triangle::lower : linalg::Triangle::upper,
                            view_of(out));
  }
  static bool factor(const Block& lower) { return linalg::factor_serially(view_of(lower)) == 0; }
};

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(Call& call) : call_(call), host_(call.host()) { linalg::keep_blas_serial(); }

  void weigh(Weighing job, Index groups) override {
    constexpr int kBatch = 16;
    job.batch = kBatch;
    if (&call_.device() == &host_) call_.require_memory(8 * job.room());
    const auto threads =
        static_cast<int>(std::min({Index{host_.threads()}, groups, host_.available() / (8 * job.room())}));
    const Array memory = host_.allocate({threads, job.room()});
    deal(call_, threads, groups, [&](int part, Index k) {
      const Memory own{nullptr, 0, memory.as<double>() + part * job.room()};
      const Thread crew;
      job.ranks[k] = job.domain.dims == 2 ? Solver<Thread, 2>(crew, job, job.groups[k], own).run()
                                          : Solver<Thread, 3>(crew, job, job.groups[k], own).run();
    });
  }

  void apply(const Packing& packing, Index values, const Application& job) override {
    constexpr Index kRun = 64;
    const auto in_runs = [&](Index count, Index steps_each, const auto& task) {
      deal(call_, threads_for(host_.threads(), static_cast<double>(count * steps_each)), ceil_div(count, kRun),
           [&](int /*part*/, Index k) { task(k * kRun, std::min((k + 1) * kRun, count)); });
    };
    in_runs(values, job.fields, [&](Index first, Index end) {
      for (Index field = 0; field < job.pitch; ++field) {
        for (Index value = first; value < end; ++value) {
          field < job.fields ? packing(value, field) : void(packing.packed[value * job.pitch + field] = 0);
        }
      }
    });
    in_runs(job.points, job.pitch * job.size, [&](Index first, Index end) { cpu::apply(job, first, end); });
  }

 private:
  Call& call_;
  CpuExecutor& host_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(Call& call) { return std::make_unique<CpuEngine>(call); }

}  // namespace hr::operators::stencil
