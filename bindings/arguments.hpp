// Users' whole numbers, for the methods that are too hot to be wrapped in Python.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "bindings.hpp"

namespace brim::bindings {

/// Takes an int, or what stands for one, such as a NumPy integer. Raises TypeError or ValueError
/// naming the argument, where nanobind would only list the function's signature.
[[nodiscard]] std::int64_t as_int(nb::handle value, const char* name);

[[nodiscard]] std::optional<std::int64_t> as_optional_int(nb::handle value, const char* name);

/// Takes any iterable, array or tensor.
[[nodiscard]] std::vector<std::int64_t> as_ints(nb::handle values, const char* name);

}  // namespace brim::bindings
