// `tutti list`: prints the built-in programs and their parameters.
#include <tutti/programs/registry.h>
#include <tutti/tools/cli/commands.h>
#include <tutti/tools/cli/console.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {
namespace {

std::string default_value_text(const Parameter& parameter) {
  return std::visit([](auto value) { return fmt::format("{}", value); }, parameter.value);
}

Json to_json(const ProgramEntry& program) {
  Json parameters = Json::array();
  for (const Parameter& parameter : program.parameters)
    parameters.push_back(
        {{"name", parameter.name},
         {"default", std::visit([](auto value) { return Json(value); }, parameter.value)},
         {"help", parameter.help}});
  return {{"name", program.name}, {"summary", program.summary}, {"parameters", parameters}};
}

}  // namespace

ExitCode list_command(const ListArguments& arguments) {
  if (arguments.json) {
    Json programs = Json::array();
    for (const ProgramEntry& program : all_programs()) programs.push_back(to_json(program));
    print_json({{"programs", programs}});
    return ExitCode::success;
  }
  for (const ProgramEntry& program : all_programs()) {
    print_result(fmt::format("{:<28}{}\n", program.name, program.summary));
    for (const Parameter& parameter : program.parameters)
      print_result(fmt::format(
          "    {:<26}{}\n", parameter.name + "=" + default_value_text(parameter), parameter.help));
  }
  return ExitCode::success;
}

}  // namespace tutti::cli
