#include "runtime/ranks.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "runtime/cpu/threads.h"
#include "runtime/gpu.h"
#include "runtime/host_memory.h"
#include "runtime/placement.h"
#include "runtime/portable.h"

namespace hr {
namespace {

/// MPI counts in 32 bits.
constexpr std::size_t kLargestMessage = std::size_t{1} << 30;

template <class T, class Use>
void in_pieces(std::span<T> all, const Use& use) {
  constexpr std::size_t kPiece = kLargestMessage / sizeof(T);
  for (std::size_t first = 0; first < all.size(); first += kPiece) {
    use(all.subspan(first, std::min(kPiece, all.size() - first)));
  }
}

/// The first letter of a failure's text, which says its type.
enum Kind : char { kInput = 'i', kMemory = 'm', kNumerical = 'n', kDevice = 'd', kCanceled = 'c', kOther = 'o' };

std::string described(const std::exception_ptr& failure) {
  const auto with = [](Kind kind, const char* text) { return static_cast<char>(kind) + std::string(text); };
  try {
    std::rethrow_exception(failure);
  } catch (const InputError& error) {
    return with(kInput, error.what());
  } catch (const MemoryError& error) {
    return with(kMemory, error.what());
  } catch (const std::bad_alloc&) {
    return with(kMemory, "it is out of memory.");
  } catch (const NumericalError& error) {
    return with(kNumerical, error.what());
  } catch (const DeviceError& error) {
    return with(kDevice, error.what());
  } catch (const Canceled& error) {
    return with(kCanceled, error.what());
  } catch (const std::exception& error) {
    return with(kOther, error.what());
  } catch (...) {
    return with(kOther, "it threw an exception.");
  }
}

[[noreturn]] void throw_alike(const std::string& description, int rank) {
  const std::string message = fmt::format("on rank {}: {}", rank, description.substr(1));
  switch (description[0]) {
    case kInput:
      throw InputError(message);
    case kMemory:
      throw MemoryError(message);
    case kNumerical:
      throw NumericalError(message);
    case kDevice:
      throw DeviceError(message);
    case kCanceled:
      throw Canceled(message);
    default:
      throw Error(message);
  }
}

}  // namespace

Ranks::Ranks(std::string_view name, const Communicator& comm, const Context& context)
    : name_(name), comm_(comm), context_(context) {
  if (comm.rank < 0 || comm.rank >= comm.size || comm.node_rank < 0 || comm.node_rank >= comm.node_size) {
    throw InputError(fmt::format("{}: comm has rank {} of {}, and {} of {} on its node; a rank must be below its size.",
                                 name, comm.rank, comm.size, comm.node_rank, comm.node_size));
  }
  if (comm.size > 1 && !(comm.sum && comm.maximum && comm.broadcast && comm.exchange)) {
    throw InputError(fmt::format("{}: comm has {} ranks, and so needs all four of its functions.", name, comm.size));
  }
}

Ranks& Ranks::alone() {
  static const Communicator kNone;
  static Ranks ranks("", kNone, Context{.devices = {}});
  return ranks;
}

void Ranks::place(Call& call, std::initializer_list<ArrayView> arguments, double operations) {
  if (comm_.node_size == 1) return call.place(arguments, operations);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only read
  if (!context_.threads && std::getenv("OMP_NUM_THREADS") == nullptr) {
    const int share = static_cast<int>(std::thread::hardware_concurrency()) / comm_.node_size;
    context_.threads = std::clamp(share, 1, default_threads());
  }
  Index host_bytes = 0;
  std::optional<Device> holder;
  for (const ArrayView& array : arguments) {
    if (array.device.is_gpu()) holder = array.device;
    host_bytes += array.bytes();
  }
  std::vector<Device>& devices = context_.devices;
  const bool wants_gpu = devices.empty()
                             ? gpu_pays(host_bytes, operations, context_.threads.value_or(default_threads()))
                             : devices == std::vector{Device::cuda()};
  if (Gpu* const library = !holder && wants_gpu ? find_gpu() : nullptr) {
    const Device own = Device::cuda(comm_.node_rank % static_cast<int>(library->devices().size()));
    if (!devices.empty() || library->supports(own)) devices = {own};
  }
  if (devices.empty()) devices = {holder.value_or(Device::cpu())};
  if (!context_.memory && !devices[0].is_gpu()) context_.memory = host_memory_size() / 2 / comm_.node_size;
  if (!context_.memory) {
    const std::vector<GpuInfo>& cards = gpu(devices[0]).devices();
    context_.memory = cards.at(devices[0].index).memory / 2 / ceil_div(comm_.node_size, std::ssize(cards));
  }
  call.place(arguments, operations);
}

void Ranks::run(const std::function<void()>& work) {
  try {
    work();
    meet();
  } catch (...) {
    abandon(std::current_exception());
    throw;
  }
}

void Ranks::use_transport(const std::function<void()>& step) {
  has_ended_ = true;
  step();
  has_ended_ = false;
}

int Ranks::answer_roll(bool has_failed, Step step, std::size_t count) {
  constexpr double kSteps = 8;
  const double place = static_cast<double>(count) * kSteps + static_cast<double>(step);
  std::array<double, 3> answers{static_cast<double>(has_failed ? size() - rank() : 0), place, -place};
  use_transport([&] { comm_.maximum(answers); });
  has_ended_ = answers[0] > 0 || answers[1] != -answers[2];
  if (answers[0] > 0) return size() - static_cast<int>(answers[0]);
  if (has_ended_) {
    throw InputError(
        fmt::format("{}: the ranks are out of step; all must make the same call, with the same settings.", name_));
  }
  return -1;
}

std::string Ranks::text_from(int root, std::string text) {
  std::size_t length = text.size();
  comm_.broadcast(std::as_writable_bytes(std::span(&length, 1)), root);
  text.resize(length);
  comm_.broadcast(std::as_writable_bytes(std::span(text)), root);
  return text;
}

void Ranks::call_roll(Step step, std::size_t count) {
  if (size() == 1) return;
  if (const int first = answer_roll(false, step, count); first >= 0) throw_alike(text_from(first, ""), first);
}

void Ranks::abandon(const std::exception_ptr& failure) {
  if (size() > 1 && !has_ended_) text_from(answer_roll(true, Step::meeting, 0), described(failure));
}

void Ranks::sum(std::span<double> values) {
  if (size() == 1) return;
  call_roll(Step::sum, values.size());
  use_transport([&] { in_pieces(values, comm_.sum); });
}

void Ranks::maximum(std::span<double> values) {
  if (size() == 1) return;
  call_roll(Step::maximum, values.size());
  use_transport([&] { in_pieces(values, comm_.maximum); });
}

void Ranks::broadcast(std::span<std::byte> bytes, int root) {
  if (size() == 1) return;
  call_roll(Step::broadcast, bytes.size());
  use_transport([&] { in_pieces(bytes, [&](std::span<std::byte> piece) { comm_.broadcast(piece, root); }); });
}

void Ranks::on_host(Call& call, const ArrayView& array, bool reads, bool writes,
                    const std::function<void(std::span<double>)>& step) {
  const auto size = static_cast<std::size_t>(array.size());
  if (!array.device.is_gpu() && array.is_contiguous()) return step({array.as<double>(), size});
  staging_.resize(std::max(staging_.size(), size));
  const ArrayView copy(staging_.data(), array.shape);
  if (reads) call.copy(array, copy);
  step({staging_.data(), size});
  if (writes) call.copy(copy, array);
}

void Ranks::sum(Call& call, const ArrayView& array) {
  if (size() > 1) on_host(call, array, true, true, [&](std::span<double> values) { sum(values); });
}

void Ranks::agree(Call& call, const ArrayView& array) {
  if (size() > 1) on_host(call, array, is_lead(), !is_lead(), [&](std::span<double> values) { agree(values); });
}

std::vector<Index> Ranks::starts(Index count) {
  std::vector<double> counts(size() + 1);
  counts[rank() + 1] = static_cast<double>(count);
  sum(counts);
  std::vector<Index> firsts(counts.begin(), counts.end());
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  return firsts;
}

std::optional<std::string_view> Ranks::first_difference(const Settings& settings) {
  constexpr int kDroppedBits = 12;  // So that a hash is exact in float64.
  if (size() == 1) return std::nullopt;
  std::vector<double> bounds;
  for (const auto& [name, bytes] : settings) {
    const auto hash = static_cast<double>(XXH3_64bits(bytes.data(), bytes.size()) >> kDroppedBits);
    bounds.insert(bounds.end(), {hash, -hash});
  }
  maximum(bounds);
  for (std::size_t k = 0; k < settings.size(); ++k) {
    if (bounds[2 * k] != -bounds[2 * k + 1]) return settings[k].first;
  }
  return std::nullopt;
}

void Ranks::require_same(const Settings& settings) {
  if (const std::optional<std::string_view> setting = first_difference(settings)) {
    throw InputError(fmt::format("{}: the ranks differ in {}; that must be the same on all.", name_, *setting));
  }
}

void Ranks::exchange(const Communicator::Transfers& sends, const Communicator::Transfers& receives,
                     const std::function<void()>& meanwhile) {
  if (size() == 1) return meanwhile();
  const auto cut = [](const Communicator::Transfers& whole) {
    Communicator::Transfers pieces;
    for (const Communicator::Transfer& transfer : whole) {
      in_pieces(transfer.bytes, [&](std::span<std::byte> piece) { pieces.push_back({transfer.peer, piece}); });
    }
    return pieces;
  };
  const Communicator::Transfers outgoing = cut(sends);
  const Communicator::Transfers incoming = cut(receives);
  call_roll(Step::exchange, 0);
  std::function<void()> wait;
  use_transport([&] { wait = comm_.exchange(outgoing, incoming); });
  try {
    meanwhile();
  } catch (...) {
    use_transport(wait);  // The buffers must outlive their transfers.
    throw;
  }
  use_transport(wait);
}

}  // namespace hr
