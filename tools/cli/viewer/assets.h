// The viewer's page template, embedded in the executable.
#pragma once

#include <string_view>

namespace tutti::cli {

/// The text of page.html, with its style sheet and scripts inlined. cmake/viewer.cmake generates
/// the definition.
extern const std::string_view viewer_page;

}  // namespace tutti::cli
