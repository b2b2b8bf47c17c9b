// Terminal output. Results go to standard output, and messages go to standard error.
#pragma once

#include <tutti/compiler/verify/findings.h>
#include <tutti/tools/cli/commands.h>

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace tutti::cli {

using Json = nlohmann::ordered_json;

/// Writes to standard output and flushes. Throws an EnvironmentError if the write fails.
void print_raw(std::string_view text);

/// Like `print_raw`, but escapes control characters, which may come from a file.
void print_result(std::string_view text);

/// Formats `object` as one line, with a final newline.
std::string to_line(const Json& object);

/// Prints `object` to standard output, on one line.
void print_json(const Json& object);

/// Writes `text` and a newline to standard error, with control characters escaped.
void print_message(std::string_view text);

/// For a flag that release 0.1 accepts, and that cannot change the result.
void warn_of_unused_flag(std::string_view flag, const std::string& reason);

void print_findings(const std::vector<Finding>& findings);

Json to_json(const Finding& finding);

/// An error whose text is already formatted, such as one that has passed through Python code.
struct FormattedError : std::runtime_error {
  FormattedError(ExitCode exit_code, const std::string& text)
      : std::runtime_error(text), status(exit_code) {}

  ExitCode status;
};

/// Runs `work` and returns its exit code. If `work` throws, prints the error and returns the exit
/// code for that error type.
ExitCode report_errors(const std::function<ExitCode()>& work);

}  // namespace tutti::cli
