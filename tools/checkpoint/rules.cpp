#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/json_document.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/checkpoint/messages.h>
#include <tutti/tools/checkpoint/rules.h>

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

namespace tutti::checkpoint {
namespace {

bool rule_matches(const PlacementRule& rule, std::string name) {
  std::ranges::replace(name, '\0', '\1');  // Otherwise fnmatch would see only a part of the name.
  return ::fnmatch(rule.glob.c_str(), name.c_str(), 0) == 0;
}

}  // namespace

PlacementRule make_rule(std::string glob, std::string_view placements, FileLocation place) {
  try {
    std::vector<Placement> parsed = parse_placements(placements);
    return {std::move(glob), std::move(parsed), std::move(place)};
  } catch (const UsageError& error) {
    Diagnostic diagnostic = error.diagnostics()[0];
    diagnostic.place = place;
    diagnostic.message = fmt::format("rule '{}': {}", glob, diagnostic.message);
    throw UsageError(escape_diagnostic(diagnostic));
  }
}

std::vector<PlacementRule> read_rules(const std::string& path) {
  std::vector<PlacementRule> rules;
  try {
    const JsonDocument document(decode_text(read_file(path, max_header_bytes), path), path);
    for (const JsonDocument::Node& rule : document.root().members())
      rules.push_back(
          make_rule(std::string(rule.key()), rule.text(), FileLocation(path, rule.line())));
  } catch (const UsageError& error) {
    throw UsageError(escape_diagnostic(error.diagnostics()[0]));
  }
  return rules;
}

std::vector<const PlacementRule*> Sharding::match(const std::vector<std::string>& names,
                                                  std::string_view side,
                                                  Checkpoint& checkpoint) const {
  std::vector<const PlacementRule*> matches;
  std::vector<std::string> unmatched;
  std::vector<bool> is_used(rules.size());
  for (const std::string& name : names) {
    const auto rule = std::ranges::find_if(
        rules, [&](const PlacementRule& candidate) { return rule_matches(candidate, name); });
    if (rule == rules.end()) {
      unmatched.push_back(name);
      continue;
    }
    matches.push_back(&*rule);
    is_used[rule - rules.begin()] = true;
  }
  if (!unmatched.empty())
    throw UsageError(
        fmt::format("no rule for the {} matches {}: {}", side,
                    pluralize(length(unmatched), "tensor"), quote_first_few(unmatched)),
        fmt::format("to replicate them, end with a rule that maps '*' to '{}'",
                    to_string(std::vector<Placement>(mesh.shape().size()))));

  for (int i = 0; i < length(rules); ++i) {
    const PlacementRule& rule = rules[i];
    if (is_used[i] || rule.glob == "*") continue;
    const bool is_shadowed = std::ranges::any_of(
        names, [&](const std::string& name) { return rule_matches(rule, name); });
    checkpoint.warnings.push_back(
        {.severity = Severity::warning,
         .place = rule.place,
         .message =
             fmt::format("rule '{}' for the {} matches {}", rule.glob, side,
                         is_shadowed ? "only tensors that earlier rules match" : "no tensor")});
  }
  return matches;
}

}  // namespace tutti::checkpoint
