#include <tutti/dsl/error.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {
namespace {

std::string location_prefix(const FileLocation& location) {
  if (location.file.empty())
    return location.line > 0 ? fmt::format("line {}: ", location.line) : "";
  return location.line > 0 ? fmt::format("{}:{}: ", location.file, location.line)
                           : location.file + ": ";
}

std::string format_diagnostics(const std::vector<Diagnostic>& diagnostics) {
  std::string text;
  for (const Diagnostic& diagnostic : diagnostics)
    text += (text.empty() ? "" : "\n") + to_string(diagnostic);
  return text;
}

}  // namespace

FileLocation to_file_location(SourceLocation where) {
  // A function such as std::make_unique passes a line of the standard library, which helps no one.
  if (std::string_view(where.file_name()).find("/include/c++/") != std::string_view::npos)
    return {};
  return FileLocation(where.file_name(), static_cast<int>(where.line()));
}

std::string to_string(const Diagnostic& diagnostic) {
  std::string text =
      fmt::format("{}{}: {}", location_prefix(diagnostic.place),
                  diagnostic.severity == Severity::error ? "error" : "warning", diagnostic.message);
  for (const Note& note : diagnostic.notes)
    text += fmt::format("\n{}note: {}", location_prefix(note.place), note.message);
  if (!diagnostic.help.empty()) text += "\nhelp: " + diagnostic.help;
  return escape_controls(text, "\n\t");
}

Error::Error(std::vector<Diagnostic> diagnostics)
    : std::runtime_error(format_diagnostics(diagnostics)),
      diagnostics_(std::make_shared<const std::vector<Diagnostic>>(std::move(diagnostics))) {}

Error::Error(const Diagnostic& diagnostic) : Error(std::vector{diagnostic}) {}

Error::Error(std::string message, std::string help)
    : Error(Diagnostic{.message = std::move(message), .help = std::move(help)}) {}

void require(bool condition, std::string_view message, SourceLocation where) {
  if (!condition)
    throw ProgramError(
        Diagnostic{.place = to_file_location(where), .message = std::string(message)});
}

}  // namespace tutti
