// pugixml, with what a reader of users' files needs around it: limits, lines and typed attributes.
// Every failure is a UsageError at its line.
#pragma once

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

 private:
  void find_lines(pugi::xml_encoding encoding);
  int line_at(std::ptrdiff_t offset) const;
  void check_elements() const;

  std::string bytes_;  // the tree points into these
  std::string file_;
  std::vector<std::uint32_t> line_starts_;  // in the text as UTF-8
  mutable std::size_t last_line_ = 0;
  pugi::xml_document tree_;
};

/// The attributes of one element.
class XmlElement {
 public:
  XmlElement(const XmlDocument& document, pugi::xml_node node)
      : document_(document), node_(node), line_(document.line_of(node)) {}

  int line() const { return line_; }

  /// Each of these gives nothing where the attribute is absent.
  std::optional<std::string_view> text(const char* name) const;
  std::optional<std::int64_t> large_integer(const char* name) const;
  std::optional<int> integer(const char* name) const;
  std::optional<int> choice(const char* name, std::span<const std::string_view> names) const;

  int required_integer(const char* name) const;
  int required_choice(const char* name, std::span<const std::string_view> names) const;

  /// Blames the attribute's value, or its absence.
  [[noreturn]] void fail(const char* name, std::string_view fault, std::string help = {}) const;

 private:
  const XmlDocument& document_;
  pugi::xml_node node_;
  int line_;
  mutable pugi::xml_attribute
      next_;  // attributes mostly stand in the order that they are asked for
};

}  // namespace tutti
