#include <tutti/tools/cli/console.h>

#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace tutti::cli {

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw EnvironmentError("cannot write to standard output: " +
                           std::generic_category().message(errno));
}

void print_json(const Json& object) {
  // A file's name, or its text, need not be UTF-8.
  print_result(object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

void print_message(std::string_view text) {
  const std::string line = std::string(text) + "\n";
  std::ignore =
      std::fwrite(line.data(), 1, line.size(), stderr);  // there is nowhere left to complain
}

void print_findings(const std::vector<Finding>& findings) {
  for (const Diagnostic& diagnostic : diagnostics_of(findings))
    print_message(to_string(diagnostic));
}

}  // namespace tutti::cli
