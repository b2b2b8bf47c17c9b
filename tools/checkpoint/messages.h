// Errors and warnings about checkpoints. They quote names that come from the files.
#pragma once

#include <tutti/dsl/error.h>

namespace tutti::checkpoint {

/// Throws a UsageError about the file or folder `path`.
[[noreturn]] void fail(const std::string& path, std::string message, std::string help = {});

/// Returns "'a', 'b', 'c' and 5 more".
std::string quote_first_few(const std::vector<std::string>& names);

/// Replaces each control character with an escape such as \u001b, so that a terminal shows it.
std::string escape_controls(std::string_view text);
Diagnostic escape_controls(Diagnostic diagnostic);

}  // namespace tutti::checkpoint
