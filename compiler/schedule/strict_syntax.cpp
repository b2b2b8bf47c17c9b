#include <tutti/compiler/schedule/strict_syntax.h>

#include <algorithm>
#include <array>

namespace tutti {
namespace {

constexpr int attributes_kept = 16;

bool is_read_by_runtimes(std::string_view key) {
  constexpr std::array<std::string_view, 27> keys{
      "proto",      "nchannels", "nchunksperloop", "ngpus",  "coll",     "inplace",
      "outofplace", "minBytes",  "maxBytes",       "id",     "i_chunks", "o_chunks",
      "s_chunks",   "send",      "recv",           "chan",   "s",        "type",
      "srcbuf",     "srcoff",    "dstbuf",         "dstoff", "cnt",      "depid",
      "deps",       "hasdep",    "nthreads"};
  return std::ranges::count(keys, key) > 0;
}

class Scanner {
 public:
  explicit Scanner(std::string_view bytes) : bytes_(bytes) {}

  std::optional<SyntaxQuirk> scan() {
    if (bytes_.starts_with("\xef\xbb\xbf")) return SyntaxQuirk{0, "a byte-order mark"};
    if (bytes_.substr(0, 4).find('\0') != std::string_view::npos)
      return SyntaxQuirk{0, "UTF-16 or UTF-32"};
    for (;;) {
      while (peek() == ' ' || peek() == '\n' || peek() == '\r') ++at_;
      if (at_ >= bytes_.size()) return std::nullopt;
      if (const std::string_view what = markup(); !what.empty()) return SyntaxQuirk{at_, what};
    }
  }

 private:
  char peek() const { return at_ < bytes_.size() ? bytes_[at_] : '\0'; }

  bool take(std::string_view text) {
    const bool found = bytes_.substr(at_).starts_with(text);
    if (found) at_ += text.size();
    return found;
  }

  /// Up to any of the characters that end a name for that parser, or that it cannot take in one.
  std::string_view word() {
    const std::size_t start = at_;
    for (char c = peek(); static_cast<unsigned char>(c) > ' ' && c != '=' && c != '/' && c != '>';
         c = peek())
      ++at_;
    return bytes_.substr(start, at_ - start);
  }

  /// Each of these gives the quirk that stops it, or else nothing.
  std::string_view markup() {
    if (!take("<")) return peek() == '\t' ? "a tab" : "text between elements";
    if (peek() == '?') return "an XML declaration";
    if (take("!--")) return comment();
    if (peek() == '!') return "a DOCTYPE or a CDATA section";
    const bool closes = take("/");
    const std::string_view name = word();
    if (closes) {
      in_step_ = false;
      return take(">") ? "" : "a space in a closing tag";
    }
    if (in_step_) return "an element inside a <step>";

    // It counts each further space as an attribute.
    for (int place = 0; take(" "); ++place)
      if (const std::string_view key = word(); !key.empty())
        if (const std::string_view what = value(key, place); !what.empty()) return what;
    if (take("/>")) return "";
    in_step_ = name == "step";
    return take(">") ? "" : stray_space();
  }

  std::string_view value(std::string_view key, int place) {
    if (!take("=\"")) return take("='") ? "single quotes" : "a space round an attribute's =";
    const std::size_t start = at_;
    bool has_reference = false;
    for (; peek() != '"' && at_ < bytes_.size(); ++at_) has_reference |= peek() == '&';
    const std::string_view text = bytes_.substr(start, at_ - start);
    take("\"");
    if (text.size() > longest_value) return "a value of more than 255 bytes";
    const bool is_octal = text.size() > 1 && text[0] == '0';
    if ((place < attributes_kept && !has_reference && !is_octal) || !is_read_by_runtimes(key))
      return "";
    if (has_reference) return "a character reference";
    return is_octal ? "a number with a leading 0" : "more than 16 attributes or spaces in one tag";
  }

  std::string_view comment() {
    const std::size_t end = bytes_.find("-->", at_);
    const std::string_view first_word = word();
    if (peek() == '=' || first_word.size() > longest_value - 4)
      return "a comment that needs a space after <!--";
    at_ = std::min(end, bytes_.size());
    take("-->");
    return "";
  }

  std::string_view stray_space() const {
    return peek() == '\t' ? "a tab" : "a line break inside a tag";
  }

  std::string_view bytes_;
  std::size_t at_ = 0;
  bool in_step_ = false;
};

}  // namespace

std::optional<SyntaxQuirk> find_syntax_quirk(std::string_view bytes) {
  return Scanner(bytes).scan();
}

}  // namespace tutti
