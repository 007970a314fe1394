#include "brim/governor.hpp"

#include <nanobind/stl/optional.h>

#include "bindings.hpp"

namespace brim::bindings {

void bind_governor(nb::module_& m) {
  nb::class_<Governor>(m, "Governor")
      .def(nb::init<double, double>(), "high"_a, "low"_a)
      .def(
          "observe",
          [](Governor& governor, Bytes peak, Bytes resting, Bytes capacity, Bytes held,
             Bytes at_most) { governor.observe({peak, resting, capacity, held, at_most}); },
          "peak"_a, "resting"_a, "capacity"_a, "held"_a, "at_most"_a)
      .def("usage", &Governor::usage)
      .def("should_shrink", &Governor::should_shrink)
      .def("can_grow", &Governor::can_grow)
      .def("adjust", &Governor::adjust, "batch_size"_a);
}

}  // namespace brim::bindings
