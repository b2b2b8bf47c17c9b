#pragma once

#include <string_view>

namespace tutti::cli {

/// page.html, with its style and its scripts in place. cmake/viewer.cmake makes it.
extern const std::string_view viewer_page;

}  // namespace tutti::cli
