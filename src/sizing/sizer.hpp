// Every decision of the loop that runs a batch, measures it and recovers from running out.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sizing/backoff.hpp"
#include "sizing/checks.hpp"
#include "sizing/failure.hpp"
#include "sizing/profile_state.hpp"
#include "sizing/scout.hpp"
#include "sizing/shortfall.hpp"

namespace brim {

/// A device between batches.
struct Reading {
  std::string device;
  Bytes total;
  Bytes used;    ///< By every process.
  Bytes held;    ///< By this one, and not to be had back.
  Bytes cached;  ///< By this one, and to be had back.
  Bytes spare;   ///< What this process could take besides.

  [[nodiscard]] Bytes available() const { return std::max(spare + cached, Bytes{}); }
};

/// What a batch added to a device at its peak.
struct Cost {
  std::string device;
  Bytes live;      ///< Tensors.
  Bytes needed;    ///< With the unusable gaps between them.
  Bytes reserved;  ///< With the idle cache too, which the allocator gives up on a full device.
  /// Set where an earlier peak hid this one. The figures above are then only lower bounds.
  std::optional<Bytes> at_most = std::nullopt;
  bool evicted = false;  ///< Whether it went on only because the allocator gave up its cache.
};

/// What to do before a batch.
struct Preparation {
  std::vector<std::string> release;   ///< The devices whose cache to empty.
  bool steady_heap = false;           ///< Whether to run it under a SteadyHeap.
  std::optional<Bytes> growth_limit;  ///< Where it is not known to fit on the host.
};

enum class Verdict {
  done,
  again,    ///< Ask for a size again, and run that. It may be the same.
  give_up,  ///< The error is not brim's to handle.
};

struct Notice {
  bool is_warning;
  std::string text;
};

/// For each batch: `read`, `batch_size`, `prepare`, then `succeeded`, or `read` and `failed`.
class Sizer {
 public:
  struct Options {
    Budget budget = 0.9;
    bool has_lengths = false;
    bool calibrating = false;     ///< Every batch starts from an empty cache. See `stop_exploring`.
    bool trusts_profile = false;  ///< The shared profile sizes the first batch too.
    bool expects_growth = false;  ///< Memory that stays, as an optimizer's does, is not a leak.
    std::int64_t smallest = 1;    ///< The least batch that can run, which is what "alone" means.
    bool may_refuse = true;  ///< Whether one item that ran, but over a tight budget, is refused.
  };

  /// `shared`, if given, lends its observations and budget, and is refined as batches run.
  Sizer(const Options& options, Profile* shared);

  void read(std::vector<Reading> readings);

  /// The largest size that is safe to run next. At least 1: whether one item fits is found out.
  [[nodiscard]] std::int64_t batch_size(std::int64_t length) const;

  /// `index` is the first item's place in the user's input, for DoesNotFit to name.
  [[nodiscard]] Preparation prepare(Shape shape, std::optional<std::int64_t> index);

  /// These two throw DoesNotFit where the batch was one item and a second try went no better.
  [[nodiscard]] Verdict succeeded(const std::vector<Cost>& costs);
  [[nodiscard]] Verdict failed(const Failure& failure, const std::vector<Cost>& costs);

  /// Calibration starts by supposing that a full device gets all its idle cache back, which may
  /// run it out of memory. This ends that, and keeps what the last such batch proved.
  void stop_exploring();

  /// A probe that evicted the cache only just fitted, however little it held at any one time. This
  /// allows for that after the last probe: sooner, each would shrink all those that follow it.
  void keep_below_evictions();

  /// What has been decided since the last call, for the log.
  [[nodiscard]] std::vector<Notice> take_notices() { return std::exchange(notices_, {}); }

  [[nodiscard]] const Profile::State& state() const { return state_; }
  [[nodiscard]] bool is_warm() const { return warm_; }

  /// Whether an earlier peak on the device has made it impossible to tell what fits the budget.
  [[nodiscard]] bool is_blind(const std::string& device) const {
    return tracks_.at(device).is_blind;
  }

 private:
  /// What is kept about a device besides its account.
  struct Track {
    Reading reading;
    std::optional<Reading> first;      ///< After warming up.
    Bytes measured_up_to;              ///< The most that a batch from an empty cache has cost.
    std::optional<Bytes> failed_with;  ///< What was available when a batch last ran out here.
    bool held_to_budget = false;       ///< Whether the current batch fails far past its budget.
    bool released = false;             ///< For the current batch.
    Bytes held_when_fresh;             ///< After the last batch that began from an empty cache.
    bool warned_of_growth = false;
    Scout scout;
    bool is_blind = false;  ///< Whether a peak above the budget has hidden a cost.
  };

  [[nodiscard]] bool is_sizing() const { return warm_ || options_.trusts_profile; }
  [[nodiscard]] bool is_alone() const { return shape_.batch_size <= options_.smallest; }
  [[nodiscard]] Bytes budget_on(const Reading& reading) const;
  [[nodiscard]] bool is_tight(const Track& track) const;
  [[nodiscard]] std::optional<Bytes> expected_on(const std::string& device, Shape shape) const;
  [[nodiscard]] Bytes peak_of(const Cost& cost) const;
  [[nodiscard]] std::optional<Shortfall> learn(Track& track, const Cost& cost);
  void update_account(const Reading& reading);
  void observe(const std::string& device, Observation observation);
  void observe_hidden(Track& track, Bytes at_least, Bytes at_most);
  [[nodiscard]] std::int64_t scouted(const Account& account, std::int64_t length) const;
  void watch_growth(Track& track);
  [[nodiscard]] const Cost* culprit(const std::vector<Cost>& costs, Side side) const;
  [[nodiscard]] bool has_a_card() const;
  [[nodiscard]] bool heap_has_crept(const Track& track, Bytes expected) const;
  void prepare_host(Track& track, bool is_near_limit, Preparation& preparation);
  [[nodiscard]] Verdict try_alone_again_or(Shortfall shortfall);

  Options options_;
  Profile::State* shared_;
  bool exploring_;
  std::pair<Shape, std::vector<Cost>> explored_;  ///< The last batch that ran while exploring.
  std::vector<std::pair<std::string, Shape>> evictions_;  ///< Of probes, with their devices.
  Profile::State state_;
  std::map<std::string, Track> tracks_;
  Backoff backoff_;
  std::vector<Notice> notices_;

  Shape shape_;
  std::optional<std::int64_t> index_;
  bool warm_ = false;
  bool said_steady_heap_ = false;
  bool second_try_ = false;  ///< Of one item alone.
  bool after_suspected_ = false;
};

}  // namespace brim
