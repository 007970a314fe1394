#include "trials/report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sizing/output.hpp"
#include "text/printable.hpp"
#include "text/table.hpp"
#include "trials/advice.hpp"
#include "trials/phrases.hpp"

namespace brim::trials {
namespace {

using virtual_gpu::Facts;
using virtual_gpu::Part;

/// In the order of Part.
constexpr auto titles = std::to_array<std::string_view>(
    {"weights", "gradients", "optimizer state", "optimizer's temporaries",
     "activations and other tensors", "gathered weights, gradient buckets", "cuBLAS workspaces",
     "allocator's slack", "NCCL's buffers (an estimate)", "CUDA context",
     "other processes and allocators"});
static_assert(titles.size() == virtual_gpu::part_names.size());

/// A heading and a printable line for each item, or nothing if there are none.
std::string listed(std::string_view heading, const std::vector<std::string>& items) {
  if (items.empty()) return "";
  std::string text = fmt::format("{}:\n", heading);
  for (const std::string& item : items) text += fmt::format("  - {}\n", printable(item));
  return text;
}

std::string headline(const Verdict& verdict, const std::string& cards, bool color) {
  const bool sure = verdict.uncertain.empty();
  const bool fits = verdict.fits.value_or(false);
  const char* answer = !verdict.fits ? "No answer for" : fits ? "Fits on" : "Does not fit on";
  std::string text =
      fmt::format("{} {}{}", answer, cards, verdict.fits && !sure ? " (uncertain)" : "");
  if (!color) return text;
  return fmt::format("\x1b[1;{}m{}\x1b[0m", !verdict.fits || !sure ? 33 : fits ? 32 : 31, text);
}

std::string describe_peak(const Verdict& verdict, std::int64_t steps) {
  std::string text = fmt::format("peak {}, the CUDA context included",
                                 share_of(verdict.peak.value(), verdict.capacity));
  if (steps > 0) text += ", over " + counted(steps, "optimizer step");
  return text;
}

std::string describe_ranks(const Facts& facts) {
  if (facts.ranks < 2) return "";
  return fmt::format(
      "Rank 0 stood for all {} ranks. The figures are for one card, with an estimate of NCCL's "
      "buffers.\n",
      facts.ranks);
}

std::vector<std::string> peaks_by_card(const Facts& facts) {
  std::vector<std::string> lines;
  if (facts.peaks.size() < 2 || facts.ranks > 1 || !facts.card_used) return lines;
  for (const Bytes peak : facts.peaks) {
    lines.push_back(fmt::format("card {}: {}", lines.size(),
                                peak == Bytes{0} ? "never used" : to_string(peak)));
  }
  return lines;
}

/// A table of the parts that are not empty, and the advice.
std::string describe_account(const Verdict& verdict, const Facts& facts) {
  if (!facts.account || facts.account->peak == Bytes{0}) return "";
  const virtual_gpu::Account& account = *facts.account;
  Table table;
  for (std::size_t part = 0; part < titles.size(); ++part) {
    const Bytes size = account.parts[static_cast<Part>(part)];
    if (size == Bytes{0}) continue;
    table.add_row({fmt::format("  {}", titles[part]), to_string(size),
                   fmt::format("{:.0f}%", 100 * (size / account.peak))});
  }
  const char* moment = ", before it ended";
  if (verdict.fits) moment = *verdict.fits ? "" : ", before it ran out";
  return fmt::format("Where the peak of {} went{}:\n{}{}", to_string(account.peak), moment,
                     table.to_string(), listed("What to change", advise(verdict, facts)));
}

std::string next_steps(const Verdict& verdict, const Facts& facts) {
  std::string names;
  for (const virtual_gpu::Card& other : cards_to_try(verdict, facts)) {
    names +=
        fmt::format("{}{} ({})", names.empty() ? "" : ", ", other.name, to_string(other.memory));
  }
  std::string text;
  if (!names.empty()) {
    text = fmt::format("Worth trying next: {}. {}.\n", names,
                       verdict.fits == true
                           ? "The peak differs between cards"
                           : "It may need more than it had asked for when it ran out");
  }
  if (verdict.fits == false) {
    text += "`--memory 1TiB` shows all that it needs";
    text += no_batch_can_fit(verdict, facts) ? ".\n"
                                             : ", and `brim fit` finds a batch size that fits.\n";
  }
  return text;
}

/// A full card is no sign of a close call if a larger batch fitted as well.
std::string describe_margin(const Search& search, const Attempt& best) {
  std::int64_t largest = best.batch_size;
  for (const Attempt& each : search.attempts) {
    if (each.fits()) largest = std::max(largest, each.batch_size);
  }
  return largest > best.batch_size ? fmt::format(", and {} fitted too", largest) : "";
}

std::string describe_answer(const Search& search, const Options& options) {
  const Attempt& best = search.attempts[search.best.value()];
  return fmt::format("Batch size {} fits {}{}: peak {}{}.\n{}", best.batch_size,
                     where(options, best.facts.ranks),
                     search.uncertain.empty() ? "" : " (uncertain)",
                     share_of(best.verdict.peak.value(), best.verdict.capacity),
                     describe_margin(search, best), describe_ranks(best.facts));
}

std::string describe_failure(const Attempt& last, const Options& options) {
  const std::string cause = printable(last.verdict.cause);
  if (last.verdict.fits) {
    return fmt::format("Not even batch size 1 fits {}: {}.\n{}", where(options, last.facts.ranks),
                       cause, describe_account(last.verdict, last.facts));
  }
  const std::string said = last.ending.interruption != 0 ? "" : last_words(last.ending.tail);
  return fmt::format("{}{}The search stopped at batch size {}: {}.\n", said,
                     said.empty() ? "" : "\n", last.batch_size, cause);
}

}  // namespace

std::string describe(const Outcome& simulation, const Options& options, bool color) {
  const auto& [ending, facts, verdict] = simulation;
  const bool fits = verdict.fits.value_or(false);
  return fmt::format("{}: {}.\n", headline(verdict, name_cards(options, facts.ranks), color),
                     fits ? describe_peak(verdict, ending.steps) : printable(verdict.cause)) +
         describe_ranks(facts) + listed("Peaks", peaks_by_card(facts)) +
         describe_account(verdict, facts) + listed("Uncertain", verdict.uncertain) +
         (fits ? listed("Taken at its worst", facts.assumptions) : "") + next_steps(verdict, facts);
}

std::string describe(const Search& search, const Options& options) {
  return (search.best ? describe_answer(search, options)
                      : describe_failure(search.attempts.back(), options)) +
         listed("Uncertain", search.uncertain);
}

}  // namespace brim::trials
