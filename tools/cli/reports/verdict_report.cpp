#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/reports/target_support.h>
#include <tutti/tools/cli/reports/verdict_report.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {
namespace {

Json findings_json(const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) list.push_back(cli::to_json(finding));
  return list;
}

}  // namespace

Json to_json(const std::string& file, const Verdict& verdict) {
  Json object{{"file", file}, {"ok", verdict.ok()}, {"collective", nullptr}, {"root", nullptr}};
  if (verdict.computes) {
    object["collective"] = name(verdict.computes->kind());
    if (has_root(verdict.computes->kind())) object["root"] = verdict.computes->config().root;
  } else if (verdict.ok()) {
    object["collective"] = name(CollectiveKind::custom);
  }
  object["loads_in"] = Json::array();
  for (const Target target : verdict.loads_in()) object["loads_in"].push_back(name(target));
  object["runtimes"] = Json::object();
  for (const TargetSupport& support : verdict.loadings)
    object["runtimes"][std::string(name(support.target))] = describe(support);
  object["count_multiple"] = verdict.loadings.empty() ? Json() : Json(verdict.count_multiple);
  object["errors"] = findings_json(verdict.errors);
  object["warnings"] = findings_json(verdict.warnings);
  return object;
}

std::string summarize_verdict(const Verdict& verdict) {
  if (!verdict.ok()) return fmt::format("FAILED: {}", name(verdict.errors[0].kind));
  std::string text = "ok: ";
  text += verdict.computes ? fmt::format("computes {} on {}", to_string(*verdict.computes),
                                         pluralize(verdict.computes->ranks(), "rank"))
                           : "a custom collective, with no specification to check it against";
  if (!verdict.warnings.empty()) text += "; " + pluralize(std::ssize(verdict.warnings), "warning");
  return text + "\n" + describe_target_support(verdict);
}

}  // namespace tutti::cli
