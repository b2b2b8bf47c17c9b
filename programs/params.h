// The parameters of a registered program. The program declares them in TUTTI_PROGRAM, and the user
// sets them as NAME=VALUE on the command line.
#pragma once

#include <tutti/dsl/api.h>

#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tutti {

/// The declaration of a parameter, such as `{"chunks", 8, "The number of chunks"}`.
struct Parameter {
  std::string name;
  std::variant<bool, int> value;  ///< The default value, which also determines the type.
  std::string help;
};

/// Returns the declaration of the standard flag `in_place`, with the given default.
TUTTI_API Parameter in_place_parameter(bool by_default);

/// Returns the declaration of the standard integer `root`, which defaults to 0.
TUTTI_API Parameter root_parameter();

/// The values of a program's parameters: the user's setting where there is one, or else the
/// default.
class TUTTI_API Params {
 public:
  /// Applies `settings` of the form NAME=VALUE. Throws a UsageError for a setting that is unknown,
  /// repeated or of the wrong type.
  explicit Params(std::vector<Parameter> declared = {},
                  const std::vector<std::string>& settings = {});

  /// flag() and integer() return a parameter's value. They throw a ProgramError unless the
  /// parameter was declared with that type.
  bool flag(std::string_view name) const;
  int integer(std::string_view name) const;

  bool in_place() const { return flag("in_place"); }

  /// Returns the parameter `root`. Throws a UsageError unless it is from 0 to `ranks - 1`.
  int root(int ranks) const;

 private:
  template <class T>
  T get(std::string_view name, std::string_view type) const;

  std::vector<Parameter> parameters_;
};

}  // namespace tutti
