#include <tutti/dsl/error.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {
namespace {

std::string prefix(const FileLocation& place) {
  if (place.file.empty()) return place.line > 0 ? fmt::format("line {}: ", place.line) : "";
  return place.line > 0 ? fmt::format("{}:{}: ", place.file, place.line) : place.file + ": ";
}

std::string print_all(const std::vector<Diagnostic>& diagnostics) {
  std::string text;
  for (const Diagnostic& diagnostic : diagnostics)
    text += (text.empty() ? "" : "\n") + to_string(diagnostic);
  return text;
}

}  // namespace

FileLocation to_file_location(SourceLocation where) {
  return FileLocation(where.file_name(), static_cast<int>(where.line()));
}

std::string to_string(const Diagnostic& diagnostic) {
  std::string text =
      fmt::format("{}{}: {}", prefix(diagnostic.place),
                  diagnostic.severity == Severity::error ? "error" : "warning", diagnostic.message);
  for (const Note& note : diagnostic.notes)
    text += fmt::format("\n{}note: {}", prefix(note.place), note.message);
  if (!diagnostic.help.empty()) text += "\nhelp: " + diagnostic.help;
  return text;
}

Error::Error(std::vector<Diagnostic> diagnostics)
    : std::runtime_error(print_all(diagnostics)),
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
