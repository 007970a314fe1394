// What to do after a run on virtual cards: what to change, and which cards to try.
#pragma once

#include <string>
#include <vector>

#include "trials/verdict.hpp"
#include "virtual_gpu/card.hpp"
#include "virtual_gpu/facts.hpp"

namespace brim::trials {

/// Whether the weights, with a gradient and optimizer state for each, are too much by themselves.
[[nodiscard]] bool no_batch_can_fit(const Verdict& verdict, const virtual_gpu::Facts& facts);

/// Sentences, the most promising first. Empty unless the job does not fit.
[[nodiscard]] std::vector<std::string> advise(const Verdict& verdict,
                                              const virtual_gpu::Facts& facts);

/// The smallest cards that may hold the job: smaller than this one if it fits, and larger if not.
[[nodiscard]] std::vector<virtual_gpu::Card> cards_to_try(const Verdict& verdict,
                                                          const virtual_gpu::Facts& facts);

}  // namespace brim::trials
