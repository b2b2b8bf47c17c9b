#include <tutti/tools/cli/reports/target_support.h>

#include <fmt/format.h>

namespace tutti::cli {

std::string describe(const TargetSupport& support) {
  if (const auto& load_error = support.refusal)
    return fmt::format(
        "does not load it: {}{}", load_error->message,
        load_error->place.line > 0 ? fmt::format(" (line {})", load_error->place.line) : "");
  if (const auto& reason = support.selection.never)
    return "loads it, but never selects it: " + *reason;
  return "loads it, and selects it " + support.selection.calls;
}

std::string describe_target_support(const Verdict& verdict) {
  std::vector<std::string> lines;
  bool selected = false;
  for (const TargetSupport& support : verdict.loadings) {
    lines.push_back(fmt::format("{} {}", name(support.target), describe(support)));
    selected |= support.target != Target::mscclpp && !support.refusal && !support.selection.never;
  }
  std::vector<std::string> excluded;
  if (!verdict.computes || verdict.computes->uses_reduction()) excluded.emplace_back("avg");
  if (verdict.count_multiple > 1)
    excluded.push_back(fmt::format("a count that is not a multiple of {}", verdict.count_multiple));
  if (selected)
    lines.push_back(fmt::format("other calls silently fall back to NCCL{}{}",
                                excluded.empty() ? "" : ", as do calls with ",
                                fmt::join(excluded, " or ")));
  return fmt::format("  {}", fmt::join(lines, "\n  "));
}

}  // namespace tutti::cli
