#pragma once

#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {

/// "race: x.xml:4: error: ...", for the first error of a sketched schedule, or else for its first
/// warning, or else "ok".
inline std::string first_finding(std::string_view text, const VerifyOptions& options = {}) {
  Verdict verdict = verify(sketch(text), options);
  // Every file with a root has these; pitfalls_test.cpp is about them.
  std::erase_if(verdict.warnings,
                [](const Finding& warning) { return warning.kind == FindingKind::hazard; });
  const std::vector<Finding>& findings = verdict.ok() ? verdict.warnings : verdict.errors;
  return findings.empty()
             ? "ok"
             : std::string(name(findings[0].kind)) + ": " + to_string(findings[0].diagnostic);
}

}  // namespace tutti::test
