// The folder that TUTTI_CONFORMANCE_DATA names.
#pragma once

#include <tutti/tests/support/testing.h>

namespace tutti::test {

inline std::string path_of(const std::string& name) { return TUTTI_CONFORMANCE_DATA "/" + name; }

inline bool skipped() {
  if (path_of("") != "/") return false;
  MESSAGE("SKIPPED: TUTTI_CONFORMANCE_DATA is not set");
  return true;
}

}  // namespace tutti::test
