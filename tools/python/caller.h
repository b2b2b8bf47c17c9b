// Gives the DSL the Python line that called it, where a C++ program gives its own line.
#pragma once

#include <tutti/dsl/error.h>

namespace tutti::python {

/// Returns the line that the innermost Python frame is running. Needs the GIL. The result stays
/// valid for the life of the process.
SourceLocation caller();

}  // namespace tutti::python
