#include "runtime/call.h"

#include <algorithm>
#include <limits>

#include "runtime/cpu/threads.h"
#include "runtime/gpu.h"
#include "runtime/host_memory.h"
#include "runtime/placement.h"
#include "runtime/team.h"

namespace hr {
namespace {

constexpr std::size_t kMaxWorkers = 64;
constexpr Index kUnlimited = std::numeric_limits<Index>::max() / 2;

/// A GPU's staging lies in the host's memory, so beside a CPU worker all share one budget.
std::vector<Seat> seats_for(const std::vector<Device>& listed, int threads) {
  if (listed.size() == 1) return {{listed[0], threads}};
  std::vector<Device> devices(listed.size());
  std::ranges::partition_copy(listed, devices.begin(), devices.rbegin(), &Device::is_gpu);
  const auto workers = static_cast<int>(devices.size());
  std::vector<Seat> seats;
  for (const Device device : devices) {
    const auto sharers = devices.back().is_gpu() ? static_cast<int>(std::ranges::count(devices, device)) : workers;
    seats.push_back({device, std::max(1, threads / workers), sharers, seats.empty()});
  }
  return seats;
}

}  // namespace

void plan_all(const std::vector<std::function<void()>>& plans) {
  std::exception_ptr neediest;
  Index most = 0;
  for (const auto& plan : plans) {
    try {
      plan();
    } catch (const BudgetError& error) {
      if (error.least > most) neediest = std::current_exception();
      most = std::max(most, error.least);
    }
  }
  if (neediest) std::rethrow_exception(neediest);
}

Call::Call(std::string_view name, const Context& context) : name_(name), context_(context) {}

Call::~Call() = default;

std::vector<Device> Call::choose(std::optional<Device> holder, Index host_bytes, double operations, int threads) const {
  if (context_.devices.size() > kMaxWorkers) {
    fail("{} devices are listed; a call takes at most {}.", context_.devices.size(), kMaxWorkers);
  }
  if (!context_.devices.empty()) return context_.devices;
  if (holder) return {*holder};
  Gpu* const library = gpu_pays(host_bytes, operations, threads) ? find_gpu() : nullptr;
  return {library != nullptr && library->supports(Device::cuda()) ? Device::cuda() : Device::cpu()};
}

void Call::place(std::initializer_list<ArrayView> arguments, double operations) {
  const int threads = context_.threads.value_or(default_threads());
  if (threads < 1 || threads > kMaxThreads) fail("threads is {}; it must be from 1 to {}.", threads, kMaxThreads);
  if (context_.streams < 1 || context_.streams > Link::kMaxSlots) {
    fail("streams is {}; it must be from 1 to {}.", context_.streams, Link::kMaxSlots);
  }
  if (context_.memory.value_or(1) < 1) fail("memory is {}; it must be positive.", context_.memory.value_or(1));

  std::optional<Device> holder;
  Index host_bytes = 0;
  for (const ArrayView& array : arguments) {
    if (!array.device.is_gpu()) {
      host_bytes += array.bytes();
    } else if (holder.value_or(array.device) == array.device) {
      holder = array.device;
    } else {
      fail("the arrays are on {} and {}; move them to one GPU.", holder->name(), array.device.name());
    }
  }
  const std::vector<Seat> seats = seats_for(choose(holder, host_bytes, operations, threads), threads);
  for (const Seat& seat : seats) {
    if (!seat.device.is_gpu() || holder.value_or(seat.device) == seat.device) continue;
    fail("device has {}, but the arrays are on {}; move them to the host, or leave device out.", seat.device.name(),
         holder->name());
  }
  sit(seats.front());
  // Opened here, this GPU's executor orders the caller's pending work before that of every other worker.
  if (holder) gpu_executor(*holder);
  own_team_ = std::make_unique<Team>(*this, seats);
  team_ = own_team_.get();
}

void Call::join(Team& team, const Seat& seat) {
  team_ = &team;
  sit(seat);
}

void Call::sit(const Seat& seat) {
  seat_ = seat;
  const bool on_gpu = seat.device.is_gpu();
  host_.emplace(on_gpu ? kUnlimited : context_.memory.value_or(host_memory_size() / 2) / seat.sharers, seat.threads);
  device_ = on_gpu ? &gpu_executor(seat.device) : &*host_;
}

Executor& Call::gpu_executor(Device device) {
  if (!gpu_) {
    try {
      Seat seat = seat_;
      seat.device = device;
      gpu_ = gpu(device).open(seat, context_, host());
    } catch (const DeviceError& error) {
      fail<DeviceError>("{}", error.what());
    }
  }
  if (gpu_->device() != device) {
    fail("an array is on {}, but the worker that needs it is on {}; move it to the host.", device.name(),
         gpu_->device().name());
  }
  return *gpu_;
}

Executor& Call::at(const ArrayView& array) { return array.device.is_gpu() ? gpu_executor(array.device) : host(); }

void Call::copy(const ArrayView& from, const ArrayView& out) { at(from.device.is_gpu() ? from : out).copy(from, out); }

void Call::take(const ArrayView& from, std::span<const Index> indices, const ArrayView& out) {
  Executor& holder = at(from);
  const Array rows = holder.allocate({std::ssize(indices)}, DType::int64);
  holder.copy(ArrayView(indices.data(), rows.shape), rows);
  if (out.device == from.device) {
    holder.take(from, rows, out);
    return;
  }
  const Array taken = holder.allocate(out.shape, out.dtype);
  holder.take(from, rows, taken);
  copy(taken, out);
}

Array Call::widened(const ArrayView& array) {
  if (!array) return {};
  Array wide = device().allocate(array.as_matrix().shape);
  copy(array, wide);
  return wide;
}

Array Call::result(const Shape& shape, DType dtype, Device device) const {
  if (const Index bytes = checked_bytes(shape, dtype); !device.is_gpu() && bytes > host_memory_size()) {
    fail<MemoryError>("a result of shape {} needs {} bytes, but the host has {}. Ask for less at a time.", shape.text(),
                      bytes, host_memory_size());
  }
  return context_.allocate ? context_.allocate(shape, dtype, device) : Array::empty(shape, dtype, device);
}

void Call::watch(const ArrayView& values, Part part) {
  if (!values.device.is_gpu()) {
    host().flag_not_finite(values, part, &host_flag_);
    return;
  }
  Executor& gpu = at(values);
  if (!gpu_flag_) {
    gpu_flag_ = gpu.link()->allocate_pinned({1}, DType::int64);
    *gpu_flag_.as<Index>() = 0;
  }
  gpu.flag_not_finite(values, part, gpu_flag_.as<Index>());
}

void Call::synchronize() {
  if (gpu_) gpu_->synchronize();
}

bool Call::saw_not_finite() {
  synchronize();
  return host_flag_ != 0 || (gpu_flag_ && *gpu_flag_.as<Index>() != 0);
}

void Call::forget_watched() {
  synchronize();
  host_flag_ = 0;
  if (gpu_flag_) *gpu_flag_.as<Index>() = 0;
}

void Call::poll() {
  // Python answers under its interpreter lock, which another thread may hold for milliseconds.
  constexpr std::chrono::milliseconds kInterval(50);
  if (team_ != nullptr && team_->is_stopping()) throw Team::Stopped();
  if (!context_.canceled) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_poll_ < kInterval) return;
  last_poll_ = now;
  if (context_.canceled()) fail<Canceled>("canceled.");
}

void Call::report(std::string_view stage, Index done, Index total) {
  poll();
  if (context_.progress) context_.progress(stage, done, total);
}

Index Call::budget_for(Index bytes) const { return (bytes + device_->budget() - device_->available()) * seat_.sharers; }

void Call::require_memory(Index bytes, std::string_view advice) {
  if (bytes <= device().available()) return;
  throw BudgetError(
      fmt::format("{}: this needs at least {} bytes of working memory on {}, but the budget is {}. Raise memory={}.",
                  name_, budget_for(bytes), device().device().name(),
                  context_.memory.value_or(device().budget() * seat_.sharers), advice),
      budget_for(bytes));
}

}  // namespace hr
