#include "brim/devices.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "devices/machine.hpp"
#include "monitor/status.hpp"

namespace brim::bindings {

void bind_devices(nb::module_& m) {
  nb::class_<Device>(m, "Device")
      .def_ro("id", &Device::id)
      .def_ro("name", &Device::name)
      .def_ro("uuid", &Device::uuid);
  nb::class_<Memory>(m, "Memory")
      .def_ro("device", &Memory::device)
      .def_ro("total", &Memory::total)
      .def_ro("used", &Memory::used)
      .def_ro("free", &Memory::free)
      .def_ro("available", &Memory::available);
  m.def(
      "snapshot",
      [] {
        const Snapshot now = snapshot();
        return std::tuple{status_json(now), status_text(now, 100, false)};
      },
      WithoutGil{}, "Return the snapshot as JSON and as text.");
  m.def(
      "learn_ids",
      [](std::map<std::string, std::string> known) {
        Machine::current().learn_ids(std::move(known));
      },
      "uuid_of_id"_a);
  m.def("devices", devices, WithoutGil{});
  m.def("memory", memory, "device"_a, WithoutGil{});
}

}  // namespace brim::bindings
