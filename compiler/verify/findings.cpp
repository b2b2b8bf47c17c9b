#include <tutti/compiler/verify/findings.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

namespace tutti {

std::vector<Diagnostic> diagnostics_of(const std::vector<Finding>& findings) {
  std::vector<Diagnostic> diagnostics;
  for (const Finding& finding : findings)
    diagnostics.emplace_back(finding.diagnostic).message +=
        fmt::format(" [{}]", name(finding.kind));
  return diagnostics;
}

void Findings::add(FindingKind kind, Diagnostic diagnostic, std::vector<int> steps) {
  if (diagnostic.severity == Severity::warning) {
    // Both placements of one file may give the same warning.
    const auto same = [&](const Finding& old) {
      return old.diagnostic.message == diagnostic.message;
    };
    if (std::ranges::none_of(warnings_, same))
      warnings_.push_back({kind, std::move(diagnostic), std::move(steps)});
  } else if (std::ranges::count(errors_, kind, &Finding::kind) < limits::faults_shown) {
    diagnostic.message.insert(0, introduction_);
    errors_.push_back({kind, std::move(diagnostic), std::move(steps)});
  } else {
    add_unshown(kind, 1);
  }
}

void Findings::error(FindingKind kind, int line, std::string message, std::string help) {
  add(kind, {.place = at(line), .message = std::move(message), .help = std::move(help)});
}

void Findings::warn(FindingKind kind, int line, std::string message, std::string help) {
  add(kind, {.severity = Severity::warning,
             .place = at(line),
             .message = std::move(message),
             .help = std::move(help)});
}

DiagnosticHandler Findings::handler(FindingKind kind) {
  return [this, kind](Diagnostic diagnostic) { add(kind, std::move(diagnostic)); };
}

void Findings::add_unshown(FindingKind kind, std::int64_t count) {
  unshown_[static_cast<int>(kind)] += count;
}

std::vector<Finding> Findings::errors() const {
  std::vector<Finding> errors = errors_;
  auto unshown = unshown_;
  for (Finding& last : std::views::reverse(errors))
    if (const std::int64_t more = std::exchange(unshown[static_cast<int>(last.kind)], 0); more > 0)
      last.diagnostic.notes.push_back(
          {at(0), fmt::format("and {} of this kind", pluralize(more, "more fault"))});
  return errors;
}

}  // namespace tutti
