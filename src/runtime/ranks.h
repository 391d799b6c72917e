// The processes that share one call. With one alone, every step here does nothing, so an algorithm is written once.
//
// No rank waits for one that has failed: each collective step opens with a *roll call*, a maximum of a few numbers, and
// a rank that throws answers the next one with its failure.
#pragma once

#include <fmt/ranges.h>

#include <numeric>
#include <string>

#include "headrace/communicator.h"
#include "runtime/call.h"

namespace hr {

/// For ranks to compare.
std::string text_of(const auto&... values) { return fmt::format("{}", std::tuple(values...)); }

class Ranks {
 public:
  using Settings = std::vector<std::pair<std::string_view, std::string>>;

  // For pricing a step. The transport does not say, so these are an ordinary network's.
  static constexpr double kBytesPerSecond = 1e9;
  static constexpr double kSecondsOfACollective = 1e-5;

  /// Both must outlive it.
  Ranks(std::string_view name, const Communicator& comm, const Context& context);
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() = default;
  static Ranks& alone();

  int rank() const { return comm_.rank; }
  int size() const { return comm_.size; }
  bool is_lead() const { return rank() == 0; }
  /// The first and the number of this rank's even share of so many things.
  std::pair<Index, Index> share_of(Index count) const {
    const Index first = count * rank() / size();
    return {first, count * (rank() + 1) / size() - first};
  }

  /// For the call, whose devices `place` then chooses: this rank's share of its machine.
  const Context& context() const { return context_; }
  void place(Call& call, std::initializer_list<ArrayView> arguments, double operations);

  /// Runs `work`, which has all the collective steps. If it throws on any rank, it throws on all.
  void run(const std::function<void()>& work);
  /// A roll call alone.
  void meet() { call_roll(Step::meeting, 0); }

  // In place.
  void sum(std::span<double> values);
  void maximum(std::span<double> values);
  /// Gives all the lead's values. Ranks on different hardware round differently, but must decide alike.
  void agree(std::span<double> values) { broadcast(std::as_writable_bytes(values), 0); }
  // For float64 arrays on any of the call's devices.
  void sum(Call& call, const ArrayView& array);
  void agree(Call& call, const ArrayView& array);

  double sum_of(double value) { return sum({&value, 1}), value; }
  double maximum_of(double value) { return maximum({&value, 1}), value; }
  double agreed(double value) { return agree({&value, 1}), value; }
  bool any(bool condition) { return maximum_of(condition ? 1 : 0) > 0; }
  /// The sum of the counts of the ranks before each, and then of all.
  std::vector<Index> starts(Index count);

  /// The lists of all ranks, one after another.
  template <class T>
  std::vector<T> joined(const std::vector<T>& own) {
    const std::vector<Index> firsts = starts(std::ssize(own));
    std::vector<T> all(firsts.back());
    std::ranges::copy(own, all.begin() + firsts[rank()]);
    for (int root = 0; root < size(); ++root) {
      broadcast(std::as_writable_bytes(std::span(all).subspan(firsts[root], firsts[root + 1] - firsts[root])), root);
    }
    return all;
  }

  bool are_same(const std::string& bytes) { return !first_difference({{"", bytes}}); }
  /// Throws `InputError`, with the name of the first setting whose bytes differ among the ranks.
  void require_same(const Settings& settings);
  /// Runs `meanwhile` while the transfers are under way.
  void exchange(const Communicator::Transfers& sends, const Communicator::Transfers& receives,
                const std::function<void()>& meanwhile);

 private:
  enum class Step : std::uint8_t { meeting, sum, maximum, broadcast, exchange };

  std::optional<std::string_view> first_difference(const Settings& settings);
  void broadcast(std::span<std::byte> bytes, int root);
  /// `step(values)` on the host.
  void on_host(Call& call, const ArrayView& array, bool reads, bool writes,
               const std::function<void(std::span<double>)>& step);
  /// Throws if a rank has failed, or is at another step.
  void call_roll(Step step, std::size_t count);
  /// The first rank that has failed, or -1.
  int answer_roll(bool has_failed, Step step, std::size_t count);
  void abandon(const std::exception_ptr& failure);
  /// The text that rank `root` has.
  std::string text_from(int root, std::string text);
  /// No rank can be told of a failure of the transport itself.
  void use_transport(const std::function<void()>& step);

  std::string_view name_;
  const Communicator& comm_;
  Context context_;
  std::vector<double> staging_;  // Kept, since fresh pages cost more than a copy.
  bool has_ended_ = false;
};

}  // namespace hr
