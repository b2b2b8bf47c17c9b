#include <tutti/compiler/schedule/strict_syntax.h>

#include <algorithm>
#include <array>

namespace tutti {
namespace {

/// The runtimes' parser ignores any further attributes of a tag.
constexpr int max_tag_attributes = 16;

bool is_read_by_runtimes(std::string_view key) {
  constexpr std::array<std::string_view, 27> keys{
      "proto",      "nchannels", "nchunksperloop", "ngpus",  "coll",     "inplace",
      "outofplace", "minBytes",  "maxBytes",       "id",     "i_chunks", "o_chunks",
      "s_chunks",   "send",      "recv",           "chan",   "s",        "type",
      "srcbuf",     "srcoff",    "dstbuf",         "dstoff", "cnt",      "depid",
      "deps",       "hasdep",    "nthreads"};
  return std::ranges::count(keys, key) > 0;
}

/// Tokenizes a file as the runtimes' parser does, and stops at the first issue.
class StrictSyntaxScanner {
 public:
  explicit StrictSyntaxScanner(std::string_view bytes) : bytes_(bytes) {}

  std::optional<RawSyntaxIssue> scan() {
    if (bytes_.starts_with("\xef\xbb\xbf")) return RawSyntaxIssue{0, "a byte-order mark"};
    if (bytes_.substr(0, 4).find('\0') != std::string_view::npos)
      return RawSyntaxIssue{0, "UTF-16 or UTF-32"};
    for (;;) {
      while (peek() == ' ' || peek() == '\n' || peek() == '\r') ++offset_;
      if (offset_ >= bytes_.size()) return std::nullopt;
      if (const std::string_view what = scan_markup(); !what.empty())
        return RawSyntaxIssue{offset_, what};
    }
  }

 private:
  char peek() const { return offset_ < bytes_.size() ? bytes_[offset_] : '\0'; }

  bool consume(std::string_view text) {
    const bool found = bytes_.substr(offset_).starts_with(text);
    if (found) offset_ += text.size();
    return found;
  }

  /// Consumes a name. It ends at a character that the runtimes' parser treats as a delimiter or
  /// does not allow in a name.
  std::string_view scan_name() {
    const std::size_t start = offset_;
    for (char c = peek(); static_cast<unsigned char>(c) > ' ' && c != '=' && c != '/' && c != '>';
         c = peek())
      ++offset_;
    return bytes_.substr(start, offset_ - start);
  }

  /// Consumes a tag or a comment. Like `scan_value` and `scan_comment`, it returns a description of
  /// the first issue, or "" if there is none.
  std::string_view scan_markup() {
    if (!consume("<")) return peek() == '\t' ? "a tab" : "text between elements";
    if (peek() == '?') return "an XML declaration";
    if (consume("!--")) return scan_comment();
    if (peek() == '!') return "a DOCTYPE or a CDATA section";
    const bool closes = consume("/");
    const std::string_view name = scan_name();
    if (closes) {
      in_step_ = false;
      return consume(">") ? "" : "a space in a closing tag";
    }
    if (in_step_) return "an element inside a <step>";

    // The runtimes' parser counts each extra space as an attribute.
    for (int attribute_index = 0; consume(" "); ++attribute_index)
      if (const std::string_view key = scan_name(); !key.empty())
        if (const std::string_view what = scan_value(key, attribute_index); !what.empty())
          return what;
    if (consume("/>")) return "";
    in_step_ = name == "step";
    return consume(">") ? "" : describe_whitespace();
  }

  std::string_view scan_value(std::string_view key, int attribute_index) {
    if (!consume("=\"")) return consume("='") ? "single quotes" : "a space around an attribute's =";
    const std::size_t start = offset_;
    bool has_reference = false;
    for (; peek() != '"' && offset_ < bytes_.size(); ++offset_) has_reference |= peek() == '&';
    const std::string_view text = bytes_.substr(start, offset_ - start);
    consume("\"");
    if (text.size() > max_attribute_bytes) return "a value of more than 255 bytes";
    const bool is_octal = text.size() > 1 && text[0] == '0';
    if ((attribute_index < max_tag_attributes && !has_reference && !is_octal) ||
        !is_read_by_runtimes(key))
      return "";
    if (has_reference) return "a character reference";
    return is_octal ? "a number with a leading 0" : "more than 16 attributes or spaces in one tag";
  }

  std::string_view scan_comment() {
    const std::size_t end = bytes_.find("-->", offset_);
    const std::string_view first_word = scan_name();
    if (peek() == '=' || first_word.size() > max_attribute_bytes - 4)
      return "a comment that needs a space after <!--";
    offset_ = std::min(end, bytes_.size());
    consume("-->");
    return "";
  }

  std::string_view describe_whitespace() const {
    return peek() == '\t' ? "a tab" : "a line break inside a tag";
  }

  std::string_view bytes_;
  std::size_t offset_ = 0;
  bool in_step_ = false;
};

}  // namespace

std::optional<RawSyntaxIssue> find_syntax_issue(std::string_view bytes) {
  return StrictSyntaxScanner(bytes).scan();
}

}  // namespace tutti
