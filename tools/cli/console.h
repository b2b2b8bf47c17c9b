// Results go to standard output, and messages to standard error.
#pragma once

#include <tutti/compiler/verify/findings.h>
#include <tutti/tools/cli/commands.h>

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <string_view>
#include <vector>

namespace tutti::cli {

using Json = nlohmann::ordered_json;

/// Throws an EnvironmentError if the text cannot be written.
void print_result(std::string_view text);

/// On one line.
void print_json(const Json& object);

/// Ends the line.
void print_message(std::string_view text);

void print_findings(const std::vector<Finding>& findings);

Json to_json(const Finding& finding);

/// Prints what `work` throws, and gives the exit status for that kind of error.
Status report_errors(const std::function<Status()>& work);

}  // namespace tutti::cli
