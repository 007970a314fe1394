#include "sizing/calibration.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace brim {
namespace {

/// Fragmentation changes with the length, so a card gets as many as the probes allow.
constexpr int rungs_on_a_card = 15;
constexpr int rungs_on_the_host = 5;

/// On the host, large probes are slow, and add nothing once the cost per item is clear.
constexpr Bytes clear_of_noise = 64_MiB;

CalibrateOptions checked(CalibrateOptions options) {
  checked_safety_factor(options.safety_factor);
  checked_length(checked_batch_size(options.min_length, "min_length"), "min_length");
  if (!options.max_length) {
    if (options.min_length == 1) return options;
    throw std::invalid_argument{"min_length needs a max_length to go with it"};
  }
  if (checked_length(checked_batch_size(*options.max_length, "max_length"), "max_length") <
      options.min_length) {
    throw std::invalid_argument{fmt::format("max_length ({}) is below min_length ({})",
                                            *options.max_length, options.min_length)};
  }
  return options;
}

double ratio(std::int64_t a, std::int64_t b) {
  return static_cast<double>(a) / static_cast<double>(b);
}

}  // namespace

Calibration::Calibration(const CalibrateOptions& options)
    : options_{checked(options)},
      sizer_{{.budget = options.budget,
              .has_lengths = options.max_length.has_value(),
              .calibrating = true},
             nullptr},
      lengths_{options.max_length.value_or(1)} {}

std::optional<Shape> Calibration::next() {
  while (!lengths_.empty() && probes_ < most_probes) {
    const std::int64_t length = sizer_.is_warm() ? lengths_.front() : options_.min_length;
    const std::int64_t wanted = wanted_size(length);
    if (size_reached_ == 0 || !knows_enough(length, wanted)) {
      ++probes_;
      return probe_ = {wanted, length};
    }
    if (!std::exchange(has_ladder_, true)) {
      sizer_.stop_exploring();
      lay_ladder();
    }
    lengths_.pop_front();
    size_reached_ = 0;
  }
  sizer_.stop_exploring();
  sizer_.keep_below_evictions();
  return std::nullopt;
}

void Calibration::succeeded() {
  if (!sizer_.state().accounts.empty()) size_reached_ = probe_.batch_size;
}

bool Calibration::try_shorter() {
  const bool is_last = probe_.length == options_.min_length || probes_ > most_probes - 4;
  if (is_last && !has_ladder_) return false;
  size_reached_ = 0;
  lengths_.pop_front();
  if (!has_ladder_) lengths_ = {std::max(options_.min_length, probe_.length / 2)};
  return true;
}

Profile Calibration::profile() const {
  Profile::State state = sizer_.state();
  if (state.accounts.empty()) {
    throw Error{"no probe moved any memory on the device. Is the model on another one?"};
  }
  state.max_length = options_.max_length;
  state.safety_factor = options_.safety_factor;
  state.conditions = options_.conditions;
  for (Account& account : state.accounts) {
    state.set_budget(account, account.budget);
    if (sizer_.is_blind(account.device) && account.cost.batch_size(options_.min_length) == 0) {
      throw Error{fmt::format(
          "this process has already had a peak on {} above the budget of {}. Its framework cannot "
          "reset that, so no batch can be shown to fit. Calibrate before other work, or inside "
          "brim.isolated.",
          account.device, to_string(account.budget))};
    }
  }
  return Profile{std::move(state)};
}

bool Calibration::is_on_host() const {
  return std::ranges::all_of(sizer_.state().accounts, is_host, &Account::device);
}

std::int64_t Calibration::wanted_size(std::int64_t length) const {
  const std::int64_t size = sizer_.batch_size(length);
  const Account* host = sizer_.state().find("cpu");
  if (host == nullptr) return size;

  // The kernel kills a process that passes the host's limit, so probes keep well away from it.
  Bytes most = host->budget * 0.5;
  if (is_on_host()) {
    const Bytes seen = host->cost.largest_seen();
    most = std::min(most, has_ladder_ ? seen : std::max(seen * 2.2, clear_of_noise * 1.5));
  }
  const double share = std::min(most / host->cost.peak({size, length}), 1.0);
  return std::max<std::int64_t>(1, static_cast<std::int64_t>(static_cast<double>(size) * share));
}

bool Calibration::knows_enough(std::int64_t length, std::int64_t wanted) const {
  // The shortest length is there to rule out a cost per item, which any batch of it does.
  if (has_ladder_) return length == options_.min_length || ratio(wanted, size_reached_) < 1.7;
  if (ratio(wanted, size_reached_) < 1.15) return true;
  if (!is_on_host() || size_reached_ < 2) return false;

  // Where half the batch costs half as much there is no fixed part, and the bound is already tight.
  const CostModel& cost = sizer_.state().accounts.front().cost;
  const std::int64_t half = size_reached_ / 2;
  const Bytes whole = cost.peak({size_reached_, length});
  return whole >= clear_of_noise &&
         cost.peak({half, length}) / whole < 1.05 * ratio(half, size_reached_);
}

void Calibration::lay_ladder() {
  const std::int64_t top = lengths_.front();
  const std::int64_t bottom = options_.min_length;
  if (top == bottom) return;
  lengths_.push_back(bottom);
  const int rungs = is_on_host() ? rungs_on_the_host : rungs_on_a_card;
  std::int64_t previous = top;
  for (int rung = rungs - 1; rung > 0; --rung) {
    // Closer together towards the bottom, but not as close as by doubling, since that would spend
    // most probes on lengths where everything fits.
    const double height = std::pow(ratio(rung, rungs), 2);
    const std::int64_t length = bottom + std::llround(static_cast<double>(top - bottom) * height);
    if (length > bottom && length < previous) lengths_.push_back(previous = length);
  }
}

Profile calibrate(const Probe& run, const Memory& memory, const CalibrateOptions& options) {
  Calibration calibration{options};
  Sizer& sizer = calibration.sizer();
  sizer.read({{memory.device, memory.total, memory.used, {}, {}, memory.available}});
  while (const auto shape = calibration.next()) {
    (void)sizer.prepare(*shape, std::nullopt);
    const std::optional<Bytes> peak = run(shape->batch_size, shape->length);
    const Bytes cost = peak.value_or(memory.available);
    const std::vector<Cost> costs{{memory.device, cost, cost, cost}};
    try {
      const Verdict verdict =
          peak ? sizer.succeeded(costs) : sizer.failed({.kind = FailureKind::out_of_memory}, costs);
      if (verdict == Verdict::done) calibration.succeeded();
    } catch (const DoesNotFit&) {
      if (!calibration.try_shorter()) throw;
    }
  }
  return calibration.profile();
}

}  // namespace brim
