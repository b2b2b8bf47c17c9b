// Wraps pugixml with what a reader of users' files needs: size limits, line numbers and typed
// attributes. Every failure is a UsageError that names the file and the line.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/error.h>

#include <pugixml.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// A parsed file. The constructor throws if the text is malformed or exceeds a limit.
class XmlDocument {
 public:
  XmlDocument(std::string bytes, std::string file);

  pugi::xml_node root() const { return tree_.document_element(); }
  int line_of(pugi::xml_node node) const { return line_at(node.offset_debug()); }

  [[noreturn]] void fail(int line, std::string message, std::string help = {}) const;

  /// Records syntax that the MSCCL runtimes cannot read. Only the issue on the earliest line is
  /// kept.
  void note_syntax_issue(int line, std::string_view what);
  const std::optional<SyntaxIssue>& syntax_issue() const { return syntax_issue_; }

 private:
  void find_lines(pugi::xml_encoding encoding);
  int line_at(std::ptrdiff_t offset) const;
  void check_elements() const;

  std::string bytes_;  // `tree_` is parsed in place, and points into this string.
  std::string file_;
  std::vector<std::uint32_t> line_starts_;  // Byte offsets into the text as UTF-8.
  mutable std::size_t last_line_ = 0;       // Index of the line that `line_at` last found.
  std::optional<SyntaxIssue> syntax_issue_;
  pugi::xml_document tree_;
};

/// Pass this as a `fallback` to make an attribute mandatory.
inline constexpr std::nullopt_t required = std::nullopt;

/// The attributes of one element.
class XmlElement {
 public:
  XmlElement(XmlDocument& document, pugi::xml_node node)
      : document_(document), node_(node), line_(document.line_of(node)) {}

  int line() const { return line_; }

  /// These three getters return nullopt if the attribute is absent. They throw if its name is
  /// written in the wrong case, or if an integer is malformed or too large.
  std::optional<std::string_view> text(const char* name) const;
  std::optional<std::int64_t> large_integer(const char* name) const;
  std::optional<int> integer(const char* name) const;

  /// If the attribute is absent, these two getters return `fallback` and record a syntax issue, or
  /// throw if `fallback` is `required`. `choice` returns the index of the value in `names`. It
  /// records a syntax issue if the value matches only after its case or spacing is corrected, and
  /// throws if the value is unknown.
  int integer(const char* name, std::optional<int> fallback) const;
  int choice(const char* name, std::span<const std::string_view> names,
             std::optional<int> fallback) const;

  /// Handles an attribute that tutti ignores but the runtimes require. Records a syntax issue if
  /// the attribute is absent, or if `names` is not empty and lacks its value.
  void skip(const char* name, std::span<const std::string_view> names = {}) const;

  /// Records the attribute's value, or its absence, as a syntax issue.
  void note_syntax_issue(const char* name) const;

  /// Throws a UsageError that quotes the attribute, followed by `problem`.
  [[noreturn]] void fail(const char* name, std::string_view problem, std::string help = {}) const;

 private:
  int handle_absent(const char* name, std::optional<int> fallback) const;
  std::string quote(const char* name) const;

  XmlDocument& document_;
  pugi::xml_node node_;
  int line_;
  // Where the next lookup starts. Attributes usually appear in the order in which they are read.
  mutable pugi::xml_attribute next_;
};

}  // namespace tutti
