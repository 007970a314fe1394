// What is inside a Profile.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "brim/error.hpp"
#include "brim/profile.hpp"
#include "sizing/cost_model.hpp"

namespace brim {

[[nodiscard]] inline bool is_host(std::string_view device) { return device == "cpu"; }

/// One device's part of a profile.
struct Account {
  std::string device;
  Bytes total;
  Bytes context;
  Bytes weights;
  Bytes budget;
  CostModel cost;
};

struct Profile::State {
  [[nodiscard]] static State& of(Profile& profile) { return *profile.state_; }
  [[nodiscard]] static const State& of(const Profile& profile) { return *profile.state_; }

  std::vector<Account> accounts;  ///< Of the devices whose memory the work moves.
  Length max_length;
  std::int64_t max_batch_size = most_items;
  Budget budget = 0.9;
  double safety_factor = 1;
  Conditions conditions;

  /// The device's account, opened if it had none.
  Account& account(std::string_view device);
  [[nodiscard]] const Account* find(std::string_view device) const;

  /// The account that allows the smallest batch at this length. There must be one.
  [[nodiscard]] const Account& tightest(std::int64_t length) const;

  void set_budget(Account& account, Bytes bytes) const;

  /// Zero if nothing fits.
  [[nodiscard]] std::int64_t batch_size(std::int64_t length) const;
  [[nodiscard]] Bytes peak(const Account& account, Shape shape) const;
};

/// What the budget comes to. A size is lowered if it would leave the device no margin.
[[nodiscard]] Bytes resolve(Budget budget, Bytes available);

}  // namespace brim
