#pragma once

#include <string>
#include <string_view>

namespace tutti::cli {

/// For the end of a command's help.
std::string examples_of(std::string_view command);

}  // namespace tutti::cli
