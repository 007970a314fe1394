// The parts of the batch loop that decide. python/brim/_runner.py is the part that acts.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "sizing/calibration.hpp"
#include "sizing/schedule.hpp"

namespace brim::bindings {
namespace {

void bind_values(nb::module_& m) {
  nb::class_<Shape>(m, "Shape")
      .def(nb::init<std::int64_t, std::int64_t>(), "batch_size"_a, "length"_a)
      .def_ro("batch_size", &Shape::batch_size)
      .def_ro("length", &Shape::length);
  nb::class_<Reading>(m, "Reading")
      .def(nb::init<std::string, Bytes, Bytes, Bytes, Bytes, Bytes>(), "device"_a, "total"_a,
           "used"_a, "held"_a, "cached"_a, "spare"_a);
  nb::class_<Cost>(m, "Cost").def(
      nb::init<std::string, Bytes, Bytes, Bytes, std::optional<Bytes>, bool>(), "device"_a,
      "live"_a, "needed"_a, "reserved"_a, "at_most"_a.none(), "evicted"_a);
  nb::class_<Preparation>(m, "Preparation")
      .def_ro("release", &Preparation::release)
      .def_ro("steady_heap", &Preparation::steady_heap)
      .def_ro("growth_limit", &Preparation::growth_limit);
  nb::enum_<Verdict>(m, "Verdict")
      .value("done", Verdict::done)
      .value("again", Verdict::again)
      .value("give_up", Verdict::give_up);
  nb::class_<Notice>(m, "Notice")
      .def_ro("is_warning", &Notice::is_warning)
      .def_ro("text", &Notice::text);
  nb::class_<Batch>(m, "Batch").def_ro("shape", &Batch::shape).def_ro("indices", &Batch::indices);
}

}  // namespace

void bind_sizing(nb::module_& m) {
  bind_values(m);

  nb::class_<Sizer>(m, "Sizer")
      .def(
          "__init__",
          [](Sizer* self, Profile* profile, Budget budget, bool has_lengths, bool trusts_profile,
             bool expects_growth, std::int64_t smallest, bool may_refuse) {
            new (self) Sizer{{.budget = budget,
                              .has_lengths = has_lengths,
                              .trusts_profile = trusts_profile,
                              .expects_growth = expects_growth,
                              .smallest = smallest,
                              .may_refuse = may_refuse},
                             profile};
          },
          nb::kw_only(), "profile"_a.none(), "budget"_a, "has_lengths"_a,
          "trusts_profile"_a = false, "expects_growth"_a = false, "smallest"_a = 1,
          "may_refuse"_a = true, nb::keep_alive<1, 2>())
      .def("read", &Sizer::read)
      .def("batch_size", &Sizer::batch_size)
      .def("prepare", &Sizer::prepare, "shape"_a, "index"_a.none())
      .def("succeeded", &Sizer::succeeded)
      .def("failed", &Sizer::failed)
      .def("take_notices", &Sizer::take_notices)
      .def_prop_ro("is_warm", &Sizer::is_warm);

  nb::class_<Schedule>(m, "Schedule")
      .def(nb::init<std::int64_t>(), "max_batch_size"_a = most_items)
      .def("load", [](Schedule& schedule,
                      const std::vector<std::int64_t>& lengths) { schedule.load(lengths); })
      .def("next", &Schedule::next)
      .def("finished", &Schedule::finished, "seconds"_a.none())
      .def("suspect", &Schedule::suspect);

  nb::class_<Calibration>(m, "Calibration")
      .def(
          "__init__",
          [](Calibration* self, Profile::Length max_length, std::int64_t min_length, Budget budget,
             double safety_factor) {
            new (self) Calibration{{max_length, min_length, budget, safety_factor}};
          },
          "max_length"_a.none(), "min_length"_a, "budget"_a, "safety_factor"_a)
      .def_prop_ro("sizer", [](Calibration& self) -> Sizer& { return self.sizer(); })
      .def("next", &Calibration::next)
      .def("succeeded", &Calibration::succeeded)
      .def("try_shorter", &Calibration::try_shorter)
      .def("profile", &Calibration::profile);
}

}  // namespace brim::bindings
