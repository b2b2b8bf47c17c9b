#include <tutti/compiler/schedule/strict_syntax.h>
#include <tutti/compiler/schedule/xml_document.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace tutti {
namespace {

/// An error message quotes at most this many bytes of a value.
constexpr std::size_t max_quoted_bytes = 40;

struct CodeUnit {
  std::size_t bytes = 1;
  bool big_endian = false;
};

CodeUnit code_unit(pugi::xml_encoding encoding) {
  const bool utf16 = encoding == pugi::encoding_utf16_le || encoding == pugi::encoding_utf16_be;
  const bool utf32 = encoding == pugi::encoding_utf32_le || encoding == pugi::encoding_utf32_be;
  return {.bytes = 1U + (utf16 ? 1U : 0U) + (utf32 ? 3U : 0U),
          .big_endian = encoding == pugi::encoding_utf16_be || encoding == pugi::encoding_utf32_be};
}

/// Returns the bytes that a code unit takes in UTF-8. A surrogate pair takes 4, so each half is 2.
std::uint32_t utf8_length(std::uint32_t unit) {
  const bool is_surrogate = unit >= 0xd800 && unit < 0xe000;
  if (unit < 0x80) return 1;
  if (unit < 0x800 || is_surrogate) return 2;
  return unit < 0x10000 ? 3 : 4;
}

/// Returns the name of an attribute that appears twice, or null. `names` is a reusable work buffer.
const char* repeated_attribute(pugi::xml_node element, std::vector<const char*>& names) {
  names.clear();
  for (const pugi::xml_attribute attribute : element.attributes())
    names.push_back(attribute.name());
  const auto order = [](const char* a, const char* b) {
    return *a != *b ? *a - *b : std::strcmp(a, b);
  };
  std::ranges::sort(names, [&](const char* a, const char* b) { return order(a, b) < 0; });
  const auto duplicate = std::ranges::adjacent_find(
      names, [&](const char* a, const char* b) { return order(a, b) == 0; });
  return duplicate == names.end() ? nullptr : *duplicate;
}

}  // namespace

XmlDocument::XmlDocument(std::string bytes, std::string file)
    : bytes_(std::move(bytes)), file_(std::move(file)) {
  if (trim(bytes_).empty()) fail(1, "the file is empty");
  std::uint32_t tags = 0;
  char all_bits = 0;
  for (const char c : bytes_) {
    tags += c == '<' ? 1 : 0;
    all_bits |= c;
  }
  if (tags > 2 * limits::steps)
    fail(1, fmt::format("the file has more than the limit of {} tags", 2 * limits::steps));

  // pugixml parses UTF-8 in place and overwrites line breaks, so find the lines first. It converts
  // other encodings in a copy, so their lines are found again after parsing.
  find_lines(pugi::encoding_utf8);
  if (const auto syntax_issue = find_syntax_issue(bytes_))
    note_syntax_issue(line_at(static_cast<std::ptrdiff_t>(syntax_issue->offset)),
                      syntax_issue->what);
  const bool ends_in_tag = trim(bytes_).ends_with('>');
  const pugi::xml_parse_result parsed =
      tree_.load_buffer_inplace(bytes_.data(), bytes_.size(), pugi::parse_default);
  const bool in_place = parsed.encoding == pugi::encoding_utf8 ||
                        (parsed.encoding == pugi::encoding_latin1 && (all_bits & 0x80) == 0);
  if (!in_place) find_lines(parsed.encoding);

  if (parsed.status == pugi::status_out_of_memory) throw std::bad_alloc();
  if (parsed.status == pugi::status_no_document_element)
    fail(1, "this is not XML: it has no elements");
  if (!parsed) {
    const int line = line_at(parsed.offset);
    const bool at_end = line + 1 >= std::ssize(line_starts_);
    if (at_end &&
        (parsed.status == pugi::status_end_element_mismatch || (in_place && !ends_in_tag)))
      fail(line, "the file ends before its elements are closed", "it may have been cut short");
    fail(line, fmt::format("this is not well-formed XML: {}", parsed.description()));
  }
  check_elements();
}

void XmlDocument::find_lines(pugi::xml_encoding encoding) {
  line_starts_.assign(1, 0);
  last_line_ = 0;
  if (encoding == pugi::encoding_utf8) {
    const char line_end = bytes_.find('\n') == std::string::npos ? '\r' : '\n';
    for (std::size_t at = 0; (at = bytes_.find(line_end, at)) != std::string::npos;)
      line_starts_.push_back(static_cast<std::uint32_t>(++at));
    return;
  }
  const auto [width, big_endian] = code_unit(encoding);
  std::uint32_t offset = 0;
  for (std::size_t at = 0; at + width <= bytes_.size(); at += width) {
    std::uint32_t unit = 0;
    for (std::size_t i = 0; i < width; ++i)
      unit = unit << 8 | static_cast<unsigned char>(bytes_[at + (big_endian ? i : width - 1 - i)]);
    offset += utf8_length(unit);
    if (unit == '\n') line_starts_.push_back(offset);
  }
}

int XmlDocument::line_at(std::ptrdiff_t offset) const {
  // Elements are mostly read in order, so scan forward from the last line found.
  if (line_starts_[last_line_] > offset)
    last_line_ = std::ranges::upper_bound(line_starts_, std::max<std::ptrdiff_t>(offset, 0)) -
                 line_starts_.begin() - 1;
  while (last_line_ + 1 < line_starts_.size() && line_starts_[last_line_ + 1] <= offset)
    ++last_line_;
  return static_cast<int>(last_line_) + 1;
}

/// Rejects what pugixml accepts but would lose data or exceed a limit: a second root element, deep
/// nesting, a known element name in the wrong case, and a repeated attribute.
void XmlDocument::check_elements() const {
  std::vector<const char*> names;
  int depth = 1;
  for (pugi::xml_node node = root(); !node.empty();) {
    if (depth == 1 && node != root() && node.type() == pugi::node_element)
      fail(line_of(node), fmt::format("<{}> appears after the end of the document", node.name()),
           "a file holds one schedule");
    if (depth > limits::xml_depth)
      fail(line_of(node), fmt::format("elements nest past the limit of {}", limits::xml_depth));
    for (const std::string_view known : {"gpu", "tb", "step"})
      if (node.name() != known && equals_ignore_case(node.name(), known))
        fail(line_of(node), fmt::format("<{}> must be spelled <{}>", node.name(), known));
    if (const char* name = repeated_attribute(node, names))
      fail(line_of(node), fmt::format("<{}> has the attribute {} twice", node.name(), name));

    if (!node.first_child().empty()) {
      node = node.first_child();
      ++depth;
      continue;
    }
    for (; depth > 1 && node.next_sibling().empty(); --depth) node = node.parent();
    node = node.next_sibling();
  }
}

void XmlDocument::fail(int line, std::string message, std::string help) const {
  throw UsageError(Diagnostic{
      .place = FileLocation(file_, line), .message = std::move(message), .help = std::move(help)});
}

void XmlDocument::note_syntax_issue(int line, std::string_view what) {
  if (!syntax_issue_ || line < syntax_issue_->line) syntax_issue_ = {line, std::string(what)};
}

std::optional<std::string_view> XmlElement::text(const char* name) const {
  const pugi::xml_attribute attribute = node_.attribute(name, next_);
  if (!attribute.empty()) return attribute.value();
  for (const pugi::xml_attribute other : node_.attributes())
    if (equals_ignore_case(other.name(), name))
      document_.fail(line_, fmt::format("the attribute {} must be spelled {}", other.name(), name));
  return std::nullopt;
}

std::optional<std::int64_t> XmlElement::large_integer(const char* name) const {
  const auto written = text(name);
  if (!written) return std::nullopt;
  const auto value = parse_integer(*written);
  if (!value) {
    const bool digits =
        !written->empty() && written->find_first_not_of("0123456789") == std::string::npos;
    fail(name, digits ? "is too large" : "is not a whole number");
  }
  return value;
}

std::optional<int> XmlElement::integer(const char* name) const {
  const auto value = large_integer(name);
  if (!value) return std::nullopt;
  if (!std::in_range<int>(*value)) fail(name, "is too large");
  return static_cast<int>(*value);
}

int XmlElement::integer(const char* name, std::optional<int> fallback) const {
  const std::optional<int> value = integer(name);
  return value ? *value : handle_absent(name, fallback);
}

int XmlElement::choice(const char* name, std::span<const std::string_view> names,
                       std::optional<int> fallback) const {
  const auto written = text(name);
  if (!written) return handle_absent(name, fallback);
  if (const auto exact = std::ranges::find(names, *written); exact != names.end())
    return static_cast<int>(exact - names.begin());
  const auto found = find_name(names, trim(*written));
  if (!found) fail(name, "is unknown", suggest(names, written->substr(0, max_quoted_bytes)));
  note_syntax_issue(name);
  return *found;
}

void XmlElement::skip(const char* name, std::span<const std::string_view> names) const {
  const auto written = text(name);
  if (!written || (!names.empty() && std::ranges::count(names, *written) == 0))
    note_syntax_issue(name);
}

void XmlElement::note_syntax_issue(const char* name) const {
  if (const auto& known = document_.syntax_issue(); known && known->line <= line_) return;
  document_.note_syntax_issue(
      line_, text(name) ? quote(name) : fmt::format("a <{}> with no {}", node_.name(), name));
}

void XmlElement::fail(const char* name, std::string_view problem, std::string help) const {
  document_.fail(line_, fmt::format("{} {}", quote(name), problem), std::move(help));
}

int XmlElement::handle_absent(const char* name, std::optional<int> fallback) const {
  if (!fallback)
    document_.fail(line_, fmt::format("<{}> needs the attribute {}", node_.name(), name));
  note_syntax_issue(name);
  return *fallback;
}

std::string XmlElement::quote(const char* name) const {
  const std::string_view written = text(name).value_or("");
  return fmt::format(R"({}="{}{}" in <{}>)", name, written.substr(0, max_quoted_bytes),
                     written.size() > max_quoted_bytes ? "..." : "", node_.name());
}

}  // namespace tutti
