#include "trials/outcome.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "trials/real_memory.hpp"
#include "virtual_gpu/session.hpp"

namespace brim::trials {
namespace {

/// They keep their own peaks, and refuse what does not fit, so they need no sampling.
class VirtualCards : public Gauge {
 public:
  VirtualCards(const Options& options, const std::filesystem::path& directory)
      : capacity_{options.card.value().memory},
        session_{{.card = options.card.value(),
                  .count = options.count,
                  .scratch = directory,
                  .library_directory = options.library_directory}} {}

  [[nodiscard]] Environment environment() const override { return session_.environment(); }
  [[nodiscard]] Usage usage() const override {
    return {.peak = std::ranges::max(facts().peaks), .capacity = capacity_};
  }
  [[nodiscard]] virtual_gpu::Facts facts() const { return session_.facts(); }

 private:
  Bytes capacity_;
  virtual_gpu::Session session_;
};

}  // namespace

Outcome run_once(Runner& runner, const std::vector<std::string>& command,
                 const std::string& label) {
  const Options& options = runner.options();
  Outcome outcome;
  if (options.card) {
    VirtualCards cards{options, runner.new_directory()};
    outcome.ending = runner.run(command, cards, label);
    outcome.facts = cards.facts();
    outcome.verdict = judge(outcome.facts, outcome.ending, options.card->memory);
    return outcome;
  }
  RealMemory memory{options};
  outcome.ending = runner.run(command, memory, label);
  Usage usage = memory.usage();
  // The kernel's figure is exact, where samples may miss the top.
  if (options.host_memory) usage.peak = std::max(usage.peak, outcome.ending.exit.largest_resident);
  outcome.verdict = judge(usage, outcome.ending);
  return outcome;
}

Outcome simulate(Runner& runner) {
  Outcome outcome = run_once(runner, runner.options().command, "brim");
  Verdict& verdict = outcome.verdict;
  if (verdict.fits == true && *verdict.peak > verdict.capacity * (1 - virtual_card_error)) {
    verdict.uncertain.push_back(
        fmt::format("only {} was left at the peak, and a real card may need that for itself",
                    to_string(verdict.capacity - *verdict.peak)));
  }
  return outcome;
}

}  // namespace brim::trials
