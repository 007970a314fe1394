// One run of a command, on whatever the options name, and what it showed.
#pragma once

#include <string>
#include <vector>

#include "trials/runner.hpp"
#include "trials/verdict.hpp"
#include "virtual_gpu/facts.hpp"

namespace brim::trials {

struct Outcome {
  Ending ending;
  virtual_gpu::Facts facts;  ///< Empty, unless it ran on a virtual card.
  Verdict verdict;
};

/// `label` starts its progress lines.
[[nodiscard]] Outcome run_once(Runner& runner, const std::vector<std::string>& command,
                               const std::string& label);

/// The one run of `brim simulate`, where no second run can show what a nearly full card means.
[[nodiscard]] Outcome simulate(Runner& runner);

}  // namespace brim::trials
