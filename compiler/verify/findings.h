#pragma once

#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/verify/verdict.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// With the kind in brackets after each message.
std::vector<Diagnostic> diagnostics_of(const std::vector<Finding>& findings);

/// Gathers what is found in one file: the first few of each kind, and the number of the rest.
class Findings {
 public:
  explicit Findings(std::string file) : file_(std::move(file)) {}

  FileLocation at(int line) const { return FileLocation(file_, line); }

  /// Puts this in front of each further error.
  void introduce_errors(std::string_view words) { introduction_ = words; }

  void add(FindingKind kind, Diagnostic diagnostic, std::vector<int> steps = {});
  void error(FindingKind kind, int line, std::string message, std::string help = {});
  void warn(FindingKind kind, int line, std::string message, std::string help = {});

  /// Returns a handler that adds each diagnostic as an error of this kind.
  DiagnosticHandler handler(FindingKind kind);

  /// Counts errors that the caller did not trouble to describe.
  void add_unshown(FindingKind kind, std::int64_t count);

  bool failed() const { return !errors_.empty(); }
  std::vector<Finding> errors() const;
  const std::vector<Finding>& warnings() const { return warnings_; }

 private:
  std::string file_;
  std::string introduction_;
  std::vector<Finding> errors_;
  std::vector<Finding> warnings_;
  std::array<std::int64_t, finding_kind_names.size()> unshown_{};
};

}  // namespace tutti
