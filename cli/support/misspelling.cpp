#include "support/misspelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

namespace brim::cli {
namespace {

/// How many letters have to be added, removed or replaced.
std::size_t edits_between(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 0; i < b.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == b[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({replaced, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

std::string refusal(std::string_view kind, const std::string& word,
                    const std::vector<std::string>& known) {
  const auto edits = [&](const std::string& name) { return edits_between(word, name); };
  const auto nearest = std::ranges::min_element(known, {}, edits);
  const bool is_near = nearest != known.end() && edits(*nearest) <= 2;
  return fmt::format("there is no {} {}.{}", kind, word,
                     is_near ? fmt::format(" Did you mean {}?", *nearest) : "");
}

}  // namespace

std::optional<std::string> unknown_word(const CLI::App& app) {
  std::vector<std::string> known;
  const auto chosen = app.get_subcommands();
  if (chosen.empty()) {
    if (app.remaining().empty()) return std::nullopt;
    for (const CLI::App* each : app.get_subcommands({})) known.push_back(each->get_name());
    return refusal("subcommand", app.remaining().front(), known);
  }
  const CLI::App& subcommand = *chosen.front();
  for (const CLI::Option* option : subcommand.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  for (const std::string& word : subcommand.remaining()) {
    const std::string name = word.substr(0, word.find('='));
    if (name == "--" || std::ranges::count(known, name) > 0) break;
    if (name.starts_with("--")) return refusal("option", name, known);
  }
  return std::nullopt;
}

}  // namespace brim::cli
