// The example command lines that `tutti COMMAND --help` shows.
#pragma once

#include <string>
#include <string_view>

namespace tutti::cli {

/// Returns the "Examples:" section that ends the help text of `command`.
std::string examples_of(std::string_view command);

}  // namespace tutti::cli
