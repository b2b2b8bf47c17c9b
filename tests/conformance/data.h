// Locates the conformance data: other tools' schedules, topologies and layouts, with the expected
// answers. The CMake option TUTTI_CONFORMANCE_DATA names the folder.
#pragma once

#include <tutti/tests/support/testing.h>

namespace tutti::test {

inline std::string conformance_path(const std::string& name) {
  return TUTTI_CONFORMANCE_DATA "/" + name;
}

/// Returns true, and reports the test as skipped, if no data folder was configured.
inline bool skip_without_data() {
  if (conformance_path("") != "/") return false;
  MESSAGE("SKIPPED: TUTTI_CONFORMANCE_DATA is not set");
  return true;
}

}  // namespace tutti::test
