// How a run ended.
#pragma once

#include <cstdint>
#include <string>

#include "brim/units.hpp"
#include "process/job.hpp"

namespace brim::trials {

enum class Cut { none, at_step_limit, by_gauge, by_timeout };

struct Ending {
  Exit exit;
  /// Why brim ended the command. Its `exit` then means nothing: a launcher, for one, may mind its
  /// worker's leaving at the last step.
  Cut cut = Cut::none;
  int interruption = 0;  ///< The signal with which the user ended it.
  Seconds elapsed{};
  std::int64_t steps = 0;  ///< Of the optimizer that took the most.
  std::string tail;        ///< Of its output, if that was captured.

  [[nodiscard]] bool stopped() const { return cut != Cut::none || interruption != 0; }
  [[nodiscard]] bool failed() const { return !stopped() && exit.status != 0; }
};

}  // namespace brim::trials
