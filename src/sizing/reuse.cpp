#include "sizing/reuse.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sizing/profile_state.hpp"

namespace brim {

void require_conditions(const Profile& profile, const Conditions& now, std::string_view source) {
  for (const auto& [name, then] : Profile::State::of(profile).conditions) {
    if (const auto found = now.find(name); found != now.end() && found->second != then) {
      throw Error{fmt::format(
          "{} does not hold here: {} was \"{}\" when it was measured, and is \"{}\" now. "
          "Calibrate again.",
          source, name, then, found->second)};
    }
  }
}

std::string card_condition(std::string_view device) { return fmt::format("card/{}", device); }

void move_to(Profile& profile, const std::string& device) {
  Profile::State& state = Profile::State::of(profile);
  const auto is_card = [](const Account& account) { return !is_host(account.device); };
  if (is_host(device) || std::ranges::count_if(state.accounts, is_card) != 1) return;
  Account& card = *std::ranges::find_if(state.accounts, is_card);
  if (auto condition = state.conditions.extract(card_condition(card.device))) {
    state.conditions[card_condition(device)] = condition.mapped();
  }
  card.device = device;
}

void lower_budget(Profile& profile, std::string_view device, Bytes available, Bytes held) {
  Profile::State& state = Profile::State::of(profile);
  if (state.find(device) == nullptr) return;
  Account& account = state.account(device);
  if (!is_host(device)) available = available - std::max(account.weights - held, Bytes{});
  state.set_budget(account, std::min(account.budget, resolve(state.budget, available)));
}

}  // namespace brim
