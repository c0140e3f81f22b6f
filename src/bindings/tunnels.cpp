// The driver's end of the Dask engine.
#include "pool/tunnels.hpp"

#include <nanobind/stl/string.h>

#include "bindings/bindings.hpp"

namespace nb = nanobind;

namespace watchbill {

void bind_tunnels(nb::module_& module) {
  // These keep the GIL, so that `open` and `close` never overlap.
  nb::class_<Tunnels>(module, "Tunnels")
      .def(nb::init<const std::string&>(), nb::arg("key"))
      .def(
          "open",
          [](Tunnels& tunnels, const std::string& host, std::uint16_t port) {
            return tunnels.open(host, port).release();
          },
          nb::arg("host"), nb::arg("port"))
      .def("close", &Tunnels::close);
}

}  // namespace watchbill
