#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/console.h>

#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace tutti::cli {

void print_raw(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw EnvironmentError("cannot write to standard output: " +
                           std::generic_category().message(errno));
}

void print_result(std::string_view text) { print_raw(escape_controls(text, "\n\t")); }

std::string to_line(const Json& object) {
  // File names and file contents may not be valid UTF-8, so replace invalid bytes.
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

void print_json(const Json& object) { print_result(to_line(object)); }

void print_message(std::string_view text) {
  const std::string line = escape_controls(text, "\n\t") + "\n";
  // A failed write to standard error cannot be reported anywhere.
  std::ignore = std::fwrite(line.data(), 1, line.size(), stderr);
}

void warn_of_unused_flag(std::string_view flag, const std::string& reason) {
  print_message(to_string(
      {.severity = Severity::warning, .message = std::string(flag) + " has no effect: " + reason}));
}

void print_findings(const std::vector<Finding>& findings) {
  for (const Diagnostic& diagnostic : diagnostics_of(findings))
    print_message(to_string(diagnostic));
}

Json to_json(const Finding& finding) {
  const Diagnostic& diagnostic = finding.diagnostic;
  Json notes = Json::array();
  for (const Note& note : diagnostic.notes)
    notes.push_back({{"message", note.message}, {"line", note.place.line}});
  return {{"kind", name(finding.kind)},
          {"message", diagnostic.message},
          {"line", diagnostic.place.line},
          {"notes", notes},
          {"help", diagnostic.help}};
}

ExitCode report_errors(const std::function<ExitCode()>& work) {
  const auto report = [](std::string_view message, ExitCode status) {
    print_message(message);
    return status;
  };
  try {
    return work();
  } catch (const ProgramError& error) {
    return report(error.what(), ExitCode::program_error);
  } catch (const UsageError& error) {
    return report(error.what(), ExitCode::usage_error);
  } catch (const EnvironmentError& error) {
    return report(error.what(), ExitCode::environment_error);
  } catch (const InternalError& error) {
    return report(error.what(), ExitCode::internal_error);
  } catch (const FormattedError& error) {
    return report(error.what(), error.status);
  } catch (const std::bad_alloc&) {
    return report("error: out of memory", ExitCode::environment_error);
  } catch (const std::exception& error) {
    return report(std::string("error: a bug in tutti: ") + error.what(), ExitCode::internal_error);
  }
}

}  // namespace tutti::cli
