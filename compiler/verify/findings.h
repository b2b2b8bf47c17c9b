#pragma once

#include <tutti/dsl/error.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

enum class Kind : std::uint8_t {
  malformed,
  deadlock,  ///< A warning, where it hangs only beyond its own range of sizes.
  race,
  uninitialized,
  wrong_result,
  target,
  // The rest are always warnings.
  reduction_order,
  overwrites_input,
  never_selected,  ///< This and the next are about an MSCCL runtime.
  hazard,
};

inline constexpr std::array<std::string_view, 10> kind_names{
    "malformed",       "deadlock",         "race",
    "uninitialized",   "wrong-result",     "target",
    "reduction-order", "overwrites-input", "never-selected",
    "hazard"};

constexpr std::string_view name(Kind kind) { return kind_names[static_cast<int>(kind)]; }

struct Finding {
  Kind kind = Kind::malformed;
  Diagnostic diagnostic{};
  /// Those to blame, as the wiring numbers them. In a deadlock each waits for the next.
  std::vector<int> steps{};
};

/// With the kind in brackets after each message.
std::vector<Diagnostic> diagnostics_of(const std::vector<Finding>& findings);

/// Gathers what is found in one file: the first few of each kind, and the number of the rest.
class Findings {
 public:
  explicit Findings(std::string file) : file_(std::move(file)) {}

  Place at(int line) const { return Place(file_, line); }

  /// Puts this in front of each further error.
  void introduce_errors(std::string_view words) { introduction_ = words; }

  void add(Kind kind, Diagnostic diagnostic, std::vector<int> steps = {});
  void error(Kind kind, int line, std::string message, std::string help = {});
  void warn(Kind kind, int line, std::string message, std::string help = {});

  /// Counts errors that the caller did not trouble to describe.
  void add_unshown(Kind kind, std::int64_t count);

  bool failed() const { return !errors_.empty(); }
  std::vector<Finding> errors() const;
  const std::vector<Finding>& warnings() const { return warnings_; }

 private:
  std::string file_;
  std::string introduction_;
  std::vector<Finding> errors_;
  std::vector<Finding> warnings_;
  std::array<std::int64_t, kind_names.size()> unshown_{};
};

}  // namespace tutti
