// A part of a run, as a recording of its own.
#pragma once

#include "recording/analysis/contents.hpp"

namespace brim::recording {

/// Its times count from the start of the range. A phase that reaches beyond the range is cut, and
/// loses its exact peaks, which may lie outside. Throws Error if the run has no such part.
[[nodiscard]] Source excerpt(const Contents& whole, std::optional<Seconds> since,
                             std::optional<Seconds> until);

}  // namespace brim::recording
