#include <tutti/programs/registry.h>
#include <tutti/tools/cli/commands.h>
#include <tutti/tools/cli/console.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {
namespace {

std::string value_text(const Parameter& parameter) {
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

Status list_command(const ListArguments& arguments) {
  if (arguments.json) {
    Json programs = Json::array();
    for (const ProgramEntry& program : all_programs()) programs.push_back(to_json(program));
    print_json({{"programs", programs}});
    return Status::fine;
  }
  for (const ProgramEntry& program : all_programs()) {
    print_result(fmt::format("{:<28}{}\n", program.name, program.summary));
    for (const Parameter& parameter : program.parameters)
      print_result(fmt::format("    {:<26}{}\n", parameter.name + "=" + value_text(parameter),
                               parameter.help));
  }
  return Status::fine;
}

}  // namespace tutti::cli
