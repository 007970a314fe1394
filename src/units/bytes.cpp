#include <fmt/format.h>

#include <cmath>
#include <stdexcept>

#include "brim/units.hpp"
#include "units/quantity.hpp"

namespace brim {

Bytes parse_bytes(std::string_view text) {
  static constexpr Unit units[] = {
      {"b", 1},        {"k", 0x1p10},   {"kib", 0x1p10}, {"kb", 1e3},     {"m", 0x1p20},
      {"mib", 0x1p20}, {"mb", 1e6},     {"g", 0x1p30},   {"gib", 0x1p30}, {"gb", 1e9},
      {"t", 0x1p40},   {"tib", 0x1p40}, {"tb", 1e12}};
  std::string_view rest = text;
  const auto count = take_quantity(rest, units);
  if (!count || !rest.empty() || *count >= 0x1p62) {
    throw std::invalid_argument{fmt::format(
        "\"{}\" is not a size. Write a number and a unit, such as 512MiB or 6GiB.", text)};
  }
  return Bytes{std::llround(*count)};
}

std::string to_string(Bytes bytes) {
  auto amount = static_cast<double>(bytes.count());
  if (std::abs(amount) < 1024) return fmt::format("{} B", bytes.count());
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB", "PiB"}) {
    amount /= 1024;
    if (std::abs(amount) < 99.95) return fmt::format("{:.1f} {}", amount, unit);
    if (std::abs(amount) < 1023.5) return fmt::format("{:.0f} {}", amount, unit);
  }
  return fmt::format("{:.1f} EiB", amount / 1024);
}

std::string to_string(const std::optional<Bytes>& bytes) {
  return bytes ? to_string(*bytes) : "n/a";
}

}  // namespace brim
