// pugixml, with what a reader of users' files needs around it: limits, lines and typed attributes.
// Every failure is a UsageError at its line.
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

class XmlDocument {
 public:
  XmlDocument(std::string bytes, std::string file);

  pugi::xml_node root() const { return tree_.document_element(); }
  int line_of(pugi::xml_node node) const { return line_at(node.offset_debug()); }

  [[noreturn]] void fail(int line, std::string message, std::string help = {}) const;

  /// Keeps the earliest.
  void note_quirk(int line, std::string_view what);
  const std::optional<Quirk>& quirk() const { return quirk_; }

 private:
  void find_lines(pugi::xml_encoding encoding);
  int line_at(std::ptrdiff_t offset) const;
  void check_elements() const;

  std::string bytes_;  // the tree points into these
  std::string file_;
  std::vector<std::uint32_t> line_starts_;  // in the text as UTF-8
  mutable std::size_t last_line_ = 0;
  std::optional<Quirk> quirk_;
  pugi::xml_document tree_;
};

/// As a fallback: there is none.
inline constexpr std::nullopt_t required = std::nullopt;

/// The attributes of one element.
class XmlElement {
 public:
  XmlElement(XmlDocument& document, pugi::xml_node node)
      : document_(document), node_(node), line_(document.line_of(node)) {}

  int line() const { return line_; }

  /// Each of these gives nothing where the attribute is absent.
  std::optional<std::string_view> text(const char* name) const;
  std::optional<std::int64_t> large_integer(const char* name) const;
  std::optional<int> integer(const char* name) const;

  /// Each of these fails where it is absent, unless there is a `fallback`: then that is a quirk.
  int integer(const char* name, std::optional<int> fallback) const;
  int choice(const char* name, std::span<const std::string_view> names,
             std::optional<int> fallback) const;

  /// For an attribute that means nothing here, but that the runtimes need, and check against
  /// `names` if there are any.
  void skip(const char* name, std::span<const std::string_view> names = {}) const;

  void note_quirk(const char* name) const;

  /// Blames the attribute's value.
  [[noreturn]] void fail(const char* name, std::string_view fault, std::string help = {}) const;

 private:
  int absent(const char* name, std::optional<int> fallback) const;
  std::string quote(const char* name) const;

  XmlDocument& document_;
  pugi::xml_node node_;
  int line_;
  mutable pugi::xml_attribute
      next_;  // attributes mostly stand in the order that they are asked for
};

}  // namespace tutti
