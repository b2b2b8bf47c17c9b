// A program's parameters: declared beside it, and set as NAME=VALUE on the command line.
#pragma once

#include <tutti/dsl/api.h>

#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tutti {

struct Parameter {
  std::string name;
  std::variant<bool, int> value;  ///< Its default, which also gives its type.
  std::string help;
};

/// `in_place`, with its default.
TUTTI_API Parameter in_place_parameter(bool by_default);

/// `root`, which defaults to 0.
TUTTI_API Parameter root_parameter();

/// Every declared parameter, with the value that it was given or else its default.
class TUTTI_API Params {
 public:
  /// Throws a UsageError for a setting that is unknown, repeated or of the wrong type.
  explicit Params(std::vector<Parameter> declared = {},
                  const std::vector<std::string>& settings = {});

  /// Each throws a ProgramError unless the parameter was declared, with that type.
  bool flag(std::string_view name) const;
  int integer(std::string_view name) const;

  bool in_place() const { return flag("in_place"); }

  /// Throws a UsageError unless `root` is one of `ranks`.
  int root(int ranks) const;

 private:
  template <class T>
  T get(std::string_view name, std::string_view type) const;

  std::vector<Parameter> parameters_;
};

}  // namespace tutti
