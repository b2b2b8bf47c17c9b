// Rules that give each tensor of a checkpoint its placements, by its name.
#pragma once

#include <tutti/tools/checkpoint/checkpoint.h>

namespace tutti::checkpoint {

struct PlacementRule {
  std::string glob;  ///< As for fnmatch. It must match the whole name, and `*` also matches dots.
  std::vector<Placement> placements;
  FileLocation place{};
};

/// Throws a UsageError that names the rule if `placements` is invalid.
PlacementRule make_rule(std::string glob, std::string_view placements, FileLocation place = {});

/// Reads a JSON object that maps globs to placements.
std::vector<PlacementRule> read_rules(const std::string& path);

/// A mesh, and the rules that place tensors on it.
struct Sharding {
  Mesh mesh;
  std::vector<PlacementRule> rules{};

  /// Returns the first rule that matches each name. Throws a UsageError if a name has none, and
  /// adds a warning to `checkpoint` for each rule that is not used. `side` is "input" or "output".
  std::vector<const PlacementRule*> match(const std::vector<std::string>& names,
                                          std::string_view side, Checkpoint& checkpoint) const;
};

}  // namespace tutti::checkpoint
