#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace tutti {

/// In bytes. A longer attribute overruns those parsers.
inline constexpr std::size_t longest_value = 255;

struct SyntaxQuirk {
  std::size_t offset = 0;
  std::string_view what;  ///< "a tab".
};

/// The MSCCL runtimes share a parser that takes only a little of XML. This finds the first thing in
/// a well-formed file that it would refuse or misread.
std::optional<SyntaxQuirk> find_syntax_quirk(std::string_view bytes);

}  // namespace tutti
