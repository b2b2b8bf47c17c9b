#include <tutti/dsl/error.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/params.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {
namespace {

void set_parameter(Parameter& parameter, std::string_view text) {
  if (std::holds_alternative<bool>(parameter.value)) {
    parameter.value = parse_bool(parameter.name, text);
  } else {
    const auto number = parse_integer(text);
    if (!number || !std::in_range<int>(*number))
      throw UsageError(fmt::format("{} must be a 32-bit integer, not '{}'", parameter.name, text));
    parameter.value = static_cast<int>(*number);
  }
}

}  // namespace

Parameter in_place_parameter(bool by_default) {
  return {"in_place", by_default, "Whether input and output are one buffer"};
}

Parameter root_parameter() { return {"root", 0, "The rank that gives or gets the data"}; }

Params::Params(std::vector<Parameter> declared, const std::vector<std::string>& settings)
    : parameters_(std::move(declared)) {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : parameters_) names.emplace_back(parameter.name);
  std::vector<bool> given(names.size());
  for (const std::string_view setting : settings) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string_view::npos)
      throw UsageError(fmt::format("'{}' is not a parameter setting", setting), "write NAME=VALUE");
    const int number = parse_choice("parameter", names, setting.substr(0, equals));
    if (given[number]) throw UsageError(fmt::format("{} is set twice", names[number]));
    given[number] = true;
    set_parameter(parameters_[number], setting.substr(equals + 1));
  }
}

template <class T>
T Params::get(std::string_view name, std::string_view type) const {
  for (const Parameter& parameter : parameters_)
    if (const T* value = std::get_if<T>(&parameter.value); value && parameter.name == name)
      return *value;
  throw ProgramError(
      fmt::format("the program reads the {} '{}', but does not declare it", type, name),
      "add it to TUTTI_PROGRAM, with its default and its help");
}

bool Params::flag(std::string_view name) const { return get<bool>(name, "flag"); }

int Params::integer(std::string_view name) const { return get<int>(name, "integer"); }

int Params::root(int ranks) const {
  const int rank = integer("root");
  if (rank < 0 || rank >= ranks)
    throw UsageError(fmt::format("root={} is not one of the ranks 0 to {}", rank, ranks - 1));
  return rank;
}

}  // namespace tutti
