#include "sizing/profile_state.hpp"

#include <algorithm>
#include <utility>

namespace brim {

Account& Profile::State::account(std::string_view device) {
  const auto found = std::ranges::find(accounts, device, &Account::device);
  if (found != accounts.end()) return *found;
  return accounts.emplace_back(Account{.device = std::string{device}});
}

const Account* Profile::State::find(std::string_view device) const {
  const auto found = std::ranges::find(accounts, device, &Account::device);
  return found == accounts.end() ? nullptr : &*found;
}

const Account& Profile::State::tightest(std::int64_t length) const {
  return *std::ranges::min_element(accounts, {}, [&](const Account& account) {
    return std::pair{account.cost.batch_size(length), is_host(account.device)};
  });
}

void Profile::State::set_budget(Account& account, Bytes bytes) const {
  account.budget = bytes;
  account.cost.set_budget(bytes * (1 / safety_factor));
}

std::int64_t Profile::State::batch_size(std::int64_t length) const {
  std::int64_t size = max_batch_size;
  for (const Account& account : accounts) size = std::min(size, account.cost.batch_size(length));
  return size;
}

Bytes Profile::State::peak(const Account& account, Shape shape) const {
  return account.cost.peak(shape) * safety_factor;
}

Bytes resolve(Budget budget, Bytes available) {
  available = std::max(available, Bytes{});
  if (const double* share = std::get_if<double>(&budget)) return available * *share;
  return std::min(std::get<Bytes>(budget), available * 0.9);
}

}  // namespace brim
