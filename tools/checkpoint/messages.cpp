#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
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

std::string escape_controls(std::string_view text) {
  const auto byte_at = [&](std::size_t at) {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
  };
  std::string escaped;
  for (std::size_t at = 0; at < text.size(); ++at) {
    // In UTF-8, the controls from U+0080 to U+009F are 0xc2 followed by their number.
    const bool is_two_bytes = byte_at(at) == 0xc2 && (byte_at(at + 1) & 0xe0) == 0x80;
    if (is_two_bytes) ++at;
    if (is_two_bytes || byte_at(at) < 0x20 || byte_at(at) == 0x7f)
      escaped += fmt::format("\\u{:04x}", byte_at(at));
    else
      escaped += text[at];
  }
  return escaped;
}

Diagnostic escape_controls(Diagnostic diagnostic) {
  for (std::string* text : {&diagnostic.place.file, &diagnostic.message, &diagnostic.help})
    *text = escape_controls(*text);
  return diagnostic;
}

}  // namespace tutti::checkpoint
