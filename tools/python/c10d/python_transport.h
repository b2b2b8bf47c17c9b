// A TaggedTransport whose messages a Python object carries. The torch.distributed backend uses it
// to reach other hosts through gloo.
#pragma once

#include <tutti/runtime/transport.h>

#include <nanobind/nanobind.h>

namespace tutti::python {

/// `carrier` implements the protocol `Carrier` of _c10d.pyi. The caller must hold the GIL. The
/// transport takes the GIL itself, so a thread that holds it must not wait for a call of tutti.
std::unique_ptr<Transport> make_python_transport(int rank, int ranks, nanobind::object carrier);

/// Defines the class `Message`, which the carrier gets for each send and receive.
void bind_message(nanobind::module_& module);

}  // namespace tutti::python
