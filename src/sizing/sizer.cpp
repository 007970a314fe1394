#include "sizing/sizer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace brim {
namespace {

/// The kernel counts resident pages in batches, and a trimmed heap still has room in its pages.
constexpr Bytes host_resolution = 1_MiB;

/// A resource limit also counts memory that is mapped and never touched, such as threads' stacks.
constexpr Bytes untouched_mappings = 512_MiB;

/// Less than this is not worth a walk through the heap.
constexpr Bytes least_creep = 16_MiB;

/// A batch that only just fitted leaves nothing for the next length, which fragments differently.
constexpr double share_for_cache = 0.98;

/// The most that the next batch may be expected to cost, so that the limit is reached in steps and
/// the last step is measured from near by.
Bytes reach(const Account& account) {
  const Bytes seen = account.cost.largest_seen();
  return std::min(seen * 16, std::max(account.budget * 0.5, seen * 3));
}

}  // namespace

Sizer::Sizer(const Options& options, Profile* shared)
    : options_{options},
      shared_{shared == nullptr ? nullptr : &Profile::State::of(*shared)},
      exploring_{options.calibrating} {
  state_.budget = checked(options.budget);
  if (shared == nullptr) return;
  state_ = *shared_;
  if (options.has_lengths && !state_.max_length) {
    throw std::invalid_argument{
        "this profile knows nothing of lengths. Leave `length` out, or calibrate with max_length."};
  }
}

void Sizer::read(std::vector<Reading> readings) {
  for (Reading& reading : readings) {
    Track& track = tracks_[reading.device];
    track.reading = std::move(reading);
    if (track.released) track.held_when_fresh = track.reading.held;
    if (state_.find(track.reading.device) != nullptr) update_account(track.reading);
    if (track.failed_with && track.reading.available() > *track.failed_with * 1.2) {
      track.failed_with.reset();  // a neighbour was to blame, and has left
      backoff_ = {};
      track.scout.forget_failures();
    }
    if (warm_ && !options_.expects_growth) watch_growth(track);
  }
}

std::int64_t Sizer::batch_size(std::int64_t length) const {
  if (!is_sizing() || state_.accounts.empty() || second_try_) return 1;
  std::int64_t size = std::min(state_.max_batch_size, backoff_.batch_size(length));
  for (const Account& account : state_.accounts) {
    size = std::min(size, std::max(account.cost.batch_size(length), scouted(account, length)));
  }
  for (const Account& account : state_.accounts) {
    if (size <= 1) break;
    const double share = reach(account) / account.cost.peak({size, length});
    if (share >= 1) continue;
    const auto within_reach = static_cast<std::int64_t>(static_cast<double>(size) * share);
    size = std::min(size, std::max(within_reach, scouted(account, length)));
  }
  return std::max<std::int64_t>(size, 1);
}

Preparation Sizer::prepare(Shape shape, std::optional<std::int64_t> index) {
  shape_ = shape;
  index_ = index;
  Preparation preparation;
  for (auto& [device, track] : tracks_) {
    const Bytes budget = budget_on(track.reading);
    const auto expected = expected_on(device, shape);
    // A warm cache hides what a batch costs, and at worst none of it can be reused. A heap that
    // keeps its large blocks can double the cost, and under a resource limit never shrinks again.
    const double margin = is_host(device) ? 6 : 2;
    const bool is_near_limit = expected && *expected * margin > budget - track.reading.cached;
    track.released = options_.calibrating || second_try_ || !expected || is_near_limit ||
                     *expected > track.measured_up_to * 1.5 || heap_has_crept(track, *expected);
    if (track.released) preparation.release.push_back(device);
    if (is_host(device) && is_sizing()) prepare_host(track, is_near_limit, preparation);
  }
  return preparation;
}

/// Each new shape leaves free blocks in the C heap that fit no other, and they stay resident.
bool Sizer::heap_has_crept(const Track& track, Bytes expected) const {
  return is_host(track.reading.device) && !has_a_card() &&
         track.reading.held - track.held_when_fresh > std::max(expected * 0.25, least_creep);
}

void Sizer::prepare_host(Track& track, bool is_near_limit, Preparation& preparation) {
  const Bytes budget = budget_on(track.reading);
  const auto expected = expected_on(track.reading.device, shape_);
  preparation.steady_heap = is_near_limit || (!has_a_card() && (options_.calibrating || !expected));
  if (is_near_limit && !std::exchange(said_steady_heap_, true)) {
    notices_.push_back({false,
                        "host memory is the limit, so while a batch runs the C heap "
                        "returns large blocks at once, which can be a little slower"});
  }

  track.held_to_budget = false;
  if (expected && *expected <= budget * (options_.calibrating ? 0.75 : 1)) return;
  const Bytes safe = track.reading.available() * (options_.calibrating ? 0.75 : 0.95);
  const Bytes far_past_budget = budget * 2 + untouched_mappings;
  track.held_to_budget = options_.may_refuse && far_past_budget < safe;
  preparation.growth_limit = track.held_to_budget ? far_past_budget : safe;
}

Verdict Sizer::succeeded(const std::vector<Cost>& costs) {
  after_suspected_ = false;
  if (exploring_) explored_ = {shape_, costs};
  std::optional<Shortfall> over;
  // The first batch loads, compiles and allocates things that stay, so it is no measure of others.
  if (std::exchange(warm_, true)) {
    for (const Cost& cost : costs) {
      const auto found = tracks_.find(cost.device);
      if (found == tracks_.end()) continue;
      if (auto shortfall = learn(found->second, cost)) over = std::move(shortfall);
    }
  }
  if (over && is_alone() && options_.may_refuse) return try_alone_again_or(*over);
  second_try_ = false;
  backoff_.succeeded();
  return Verdict::done;
}

/// Takes in what a finished batch cost one device. Returns how it broke a tight budget, if it did.
std::optional<Shortfall> Sizer::learn(Track& track, const Cost& cost) {
  if (options_.calibrating && cost.evicted) evictions_.emplace_back(cost.device, shape_);
  if (cost.at_most) {
    observe_hidden(track, cost.needed, *cost.at_most);
    return std::nullopt;
  }
  const Bytes peak = peak_of(cost);
  const Bytes budget = budget_on(track.reading);
  track.scout.measured(shape_, peak, budget);
  if (is_host(cost.device)) {
    if (track.released) observe(cost.device, {shape_, peak, peak});
  } else if (cost.live > Bytes{}) {
    observe(cost.device, {shape_, cost.live, track.released ? std::optional{peak} : std::nullopt});
  }
  if (!track.released) return std::nullopt;
  track.measured_up_to =
      std::max({track.measured_up_to, peak, expected_on(cost.device, shape_).value_or(peak)});
  if (!is_tight(track) || peak <= budget) return std::nullopt;
  return Shortfall{.device = cost.device, .needed = peak, .available = budget};
}

Verdict Sizer::failed(const Failure& failure, const std::vector<Cost>& costs) {
  if (failure.kind == FailureKind::too_large && !is_alone()) {
    // A profile has to answer for every length without trying, so it keeps the limit for all.
    if (options_.calibrating) state_.max_batch_size = shape_.batch_size / 2;
    backoff_.failed(shape_);
    notices_.push_back({false, fmt::format("a kernel refused a batch of {}, so it is being split",
                                           shape_.batch_size)});
    return Verdict::again;
  }
  const bool is_suspected = failure.kind == FailureKind::suspected;
  const bool is_repeat = std::exchange(after_suspected_, is_suspected) && is_suspected;
  if (is_repeat || (!is_suspected && failure.kind != FailureKind::out_of_memory)) {
    after_suspected_ = second_try_ = false;
    return Verdict::give_up;
  }

  const Cost* cost = culprit(costs, failure.side);
  if (cost == nullptr) return Verdict::give_up;
  Track& track = tracks_.at(cost->device);
  const Bytes needed = std::max(cost->needed + failure.requested.value_or(Bytes{}), Bytes{1});
  // This is a floor under the cost, whoever took the memory, so a neighbour cannot distort it.
  if (track.released && state_.find(cost->device) != nullptr) {
    observe(cost->device,
            {shape_, std::nullopt, std::min(needed, track.reading.available() + Bytes{1})});
  }
  if (is_alone()) {
    const Bytes room = track.held_to_budget ? budget_on(track.reading) : track.reading.available();
    const bool explains = needed > room || failure.requested;
    return try_alone_again_or({.device = cost->device,
                               .needed = explains ? std::optional{needed} : std::nullopt,
                               .certainty = "at least ",
                               .available = room,
                               .is_budget = track.held_to_budget});
  }
  track.failed_with = track.reading.available();
  track.scout.failed(shape_);
  backoff_.failed(shape_);
  notices_.push_back(
      {false, fmt::format("a batch of {} ran out of memory on {}, which has {} "
                          "available, so it is being split",
                          shape_.batch_size, cost->device, to_string(track.reading.available()))});
  return Verdict::again;
}

void Sizer::stop_exploring() {
  if (!std::exchange(exploring_, false)) return;
  for (const Cost& cost : explored_.second) {
    if (state_.find(cost.device) == nullptr || cost.at_most) continue;
    observe(cost.device, {explored_.first, std::nullopt, peak_of(cost)});
  }
}

void Sizer::keep_below_evictions() {
  for (const auto& [device, shape] : std::exchange(evictions_, {})) {
    const Account* account = state_.find(device);
    if (account == nullptr) continue;
    observe(device, {shape, std::nullopt, account->budget * (1 / share_for_cache)});
  }
}

Bytes Sizer::budget_on(const Reading& reading) const {
  return std::min(resolve(options_.budget, reading.available()),
                  resolve(state_.budget, reading.available()));
}

/// A budget of nearly everything only keeps a margin. A tighter one is a promise to someone else.
bool Sizer::is_tight(const Track& track) const {
  return budget_on(track.reading) < track.reading.available() * 0.85;
}

std::optional<Bytes> Sizer::expected_on(const std::string& device, Shape shape) const {
  const Account* account = state_.find(device);
  return account == nullptr ? std::nullopt : std::optional{state_.peak(*account, shape)};
}

Bytes Sizer::peak_of(const Cost& cost) const {
  if (is_host(cost.device)) return std::max(cost.reserved, Bytes{}) + host_resolution;
  const Track& track = tracks_.at(cost.device);
  if (is_tight(track)) return std::max(cost.reserved, cost.live);

  // Idle cache may take most of the margin, but is not counted on to make way: what the allocator
  // does on a full device cannot be foretold. A calibrated profile has been there and seen.
  const Bytes available = std::max(track.reading.available(), Bytes{1});
  Bytes with_cache = cost.reserved * (budget_on(track.reading) / available / share_for_cache);
  if (shared_ != nullptr) {
    with_cache = std::min(with_cache, expected_on(cost.device, shape_).value_or(with_cache));
  }
  return std::max({cost.live, cost.needed, exploring_ ? Bytes{} : with_cache});
}

void Sizer::update_account(const Reading& reading) {
  Account& account = state_.account(reading.device);
  account.total = reading.total;
  account.weights = reading.held;
  account.context = std::max(reading.used - reading.held - reading.cached, Bytes{});
  state_.set_budget(account, budget_on(reading));
}

void Sizer::observe(const std::string& device, Observation observation) {
  update_account(tracks_.at(device).reading);
  const bool is_calibrated = shared_ != nullptr && shared_->find(device) != nullptr;
  if (is_calibrated && shared_->max_length && !options_.has_lengths) {
    // The items only count as the longest, so this is no more than a floor under what that costs.
    observation = {observation.shape, std::nullopt, std::max(observation.live, observation.peak)};
  }
  state_.account(device).cost.observe(observation);
  if (is_calibrated) shared_->account(device).cost.observe(observation);
}

/// The model, which has to err high, is told the upper bound, and only where that is news.
void Sizer::observe_hidden(Track& track, Bytes at_least, Bytes at_most) {
  const std::string& device = track.reading.device;
  const Bytes budget = budget_on(track.reading);
  track.scout.hidden(shape_, at_least, budget);
  const auto expected = expected_on(device, shape_);
  if (expected && *expected <= at_most * state_.safety_factor) return;
  observe(device, {shape_, at_most, std::nullopt});  // as a peak, it would pass for fragmentation
  if (at_most > budget && !std::exchange(track.is_blind, true) && !options_.calibrating) {
    notices_.push_back(
        {is_tight(track),
         fmt::format("an earlier peak on {} cannot be reset, and hides what batches of up to {} "
                     "cost, so they may pass the budget of {}. brim.isolated starts afresh.",
                     device, to_string(at_most), to_string(budget))});
  }
}

std::int64_t Sizer::scouted(const Account& account, std::int64_t length) const {
  const auto found = tracks_.find(account.device);
  if (found == tracks_.end()) return 0;
  const std::int64_t size = found->second.scout.batch_size(length, account.budget);
  // A calibrated profile has done its own scouting, and is not to be passed.
  const bool is_calibrated = shared_ != nullptr && shared_->find(account.device) != nullptr;
  return is_calibrated && size > 0 ? std::min(size, account.cost.batch_size(length)) : size;
}

void Sizer::watch_growth(Track& track) {
  if (!track.first) track.first = track.reading;
  const Bytes growth = track.reading.held - track.first->held;
  const bool on_host = is_host(track.reading.device);
  if (track.warned_of_growth || growth < track.first->available() * (on_host ? 0.5 : 0.25)) return;
  track.warned_of_growth = true;
  notices_.push_back(
      {true, fmt::format("{} more is held on {} than after the first batch, so batches are "
                         "shrinking. {}",
                         to_string(growth), track.reading.device,
                         on_host ? "If results are piling up, stream them with brim.imap."
                                 : "Results may be piling up there: return them, or keep copies "
                                   "on the host.")});
}

bool Sizer::has_a_card() const { return tracks_.size() > tracks_.count("cpu"); }

/// Of the devices on the side that the error names, the one that came nearest to its limit.
const Cost* Sizer::culprit(const std::vector<Cost>& costs, Side side) const {
  const Cost* nearest = nullptr;
  std::pair likeliest{false, -1.0};
  for (const Cost& cost : costs) {
    const auto found = tracks_.find(cost.device);
    if (found == tracks_.end()) continue;
    const Bytes available = found->second.reading.available();
    const Bytes needed = cost.at_most.value_or(cost.needed);
    const double share = (needed + host_resolution) / (available + host_resolution);
    const std::pair likelihood{side == (is_host(cost.device) ? Side::host : Side::card), share};
    if (likelihood > likeliest) std::tie(nearest, likeliest) = std::pair{&cost, likelihood};
  }
  return nearest;
}

Verdict Sizer::try_alone_again_or(Shortfall shortfall) {
  // A warm cache, a passing neighbour or a one-off cost may have been to blame.
  if (!std::exchange(second_try_, !second_try_)) return Verdict::again;

  const Track& track = tracks_.at(shortfall.device);
  if (track.first && track.reading.held - track.first->held > track.first->available() * 0.5) {
    throw Error{fmt::format(
        "no room is left on {}, because {} more is held there than after the first batch. "
        "Something keeps each batch's results alive, so a smaller batch would not help.",
        shortfall.device, to_string(track.reading.held - track.first->held))};
  }
  if (options_.has_lengths) shortfall.length = shape_.length;
  shortfall.batch_size = shape_.batch_size;
  shortfall.index = index_;
  throw does_not_fit(shortfall);
}

}  // namespace brim
