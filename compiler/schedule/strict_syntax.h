// The MSCCL runtimes share a parser that accepts only a small subset of XML. This header finds
// syntax outside that subset.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace tutti {

/// A longer attribute value overflows a buffer in the runtimes' parser.
inline constexpr std::size_t max_attribute_bytes = 255;

struct RawSyntaxIssue {
  std::size_t offset = 0;  ///< In bytes, from the start of the file.
  std::string_view what;   ///< A noun phrase, such as "a tab".
};

/// Returns the first construct in a well-formed XML file that the runtimes' parser would reject or
/// misread, or nullopt if there is none.
std::optional<RawSyntaxIssue> find_syntax_issue(std::string_view bytes);

}  // namespace tutti
