// What `brim simulate` and `brim fit` end with, for people and as JSON.
#pragma once

#include <string>

#include "trials/options.hpp"
#include "trials/outcome.hpp"
#include "trials/search.hpp"

namespace brim::trials {

/// Printable lines.
[[nodiscard]] std::string describe(const Outcome& simulation, const Options& options, bool color);
[[nodiscard]] std::string describe(const Search& search, const Options& options);

[[nodiscard]] std::string as_json(const Outcome& simulation);
[[nodiscard]] std::string as_json(const Search& search);

}  // namespace brim::trials
