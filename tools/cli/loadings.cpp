#include <tutti/tools/cli/loadings.h>

#include <fmt/format.h>

namespace tutti::cli {

std::string describe(const TargetSupport& loading) {
  if (const auto& refusal = loading.refusal)
    return fmt::format(
        "does not load it: {}{}", refusal->message,
        refusal->place.line > 0 ? fmt::format(" (line {})", refusal->place.line) : "");
  if (const auto& never = loading.selection.never)
    return "loads it, but never selects it: " + *never;
  return "loads it, and selects it " + loading.selection.calls;
}

std::string describe_loadings(const Verdict& verdict) {
  std::vector<std::string> lines;
  bool selected = false;
  for (const TargetSupport& loading : verdict.loadings) {
    lines.push_back(fmt::format("{} {}", name(loading.target), describe(loading)));
    selected |= !loading.refusal && !loading.selection.never;
  }
  if (selected)
    lines.push_back(fmt::format(
        "other calls fall back to NCCL in silence, and so do those with avg{}",
        verdict.count_multiple > 1
            ? fmt::format(" or a count that is no multiple of {}", verdict.count_multiple)
            : ""));
  return fmt::format("  {}", fmt::join(lines, "\n  "));
}

}  // namespace tutti::cli
