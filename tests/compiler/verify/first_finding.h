// A helper that turns a verdict into one string, for the verifier's tests to compare.
#pragma once

#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {

/// Verifies a schedule in the notation of sketch(). Returns its first error, as in
/// "race: x.xml:4: error: ...". With no error, returns the first non-hazard warning, or "ok".
inline std::string first_finding(std::string_view text, const VerifyOptions& options = {}) {
  Verdict verdict = verify(sketch(text), options);
  // Even a correct rooted schedule gets hazard warnings. target_hazards_test.cpp tests those.
  std::erase_if(verdict.warnings,
                [](const Finding& warning) { return warning.kind == FindingKind::hazard; });
  const std::vector<Finding>& findings = verdict.ok() ? verdict.warnings : verdict.errors;
  return findings.empty()
             ? "ok"
             : std::string(name(findings[0].kind)) + ": " + to_string(findings[0].diagnostic);
}

}  // namespace tutti::test
