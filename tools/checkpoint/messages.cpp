#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/checkpoint/messages.h>

#include <fmt/core.h>

namespace tutti::checkpoint {

void fail(const std::string& path, std::string message, std::string help) {
  throw UsageError(Diagnostic{
      .place = FileLocation(path), .message = std::move(message), .help = std::move(help)});
}

std::string quote_first_few(const std::vector<std::string>& names) {
  const int shown = std::min(length(names), limits::faults_shown);
  std::string text;
  for (int i = 0; i < shown; ++i) text += fmt::format("{}'{}'", i == 0 ? "" : ", ", names[i]);
  if (length(names) > shown) text += fmt::format(" and {} more", length(names) - shown);
  return text;
}

Diagnostic escape_diagnostic(Diagnostic diagnostic) {
  for (std::string* text : {&diagnostic.place.file, &diagnostic.message, &diagnostic.help})
    *text = escape_controls(*text);
  return diagnostic;
}

}  // namespace tutti::checkpoint
