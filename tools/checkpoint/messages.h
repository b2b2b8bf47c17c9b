// Errors and warnings about checkpoints. They quote names that come from the files.
#pragma once

#include <tutti/dsl/error.h>

namespace tutti::checkpoint {

/// Throws a UsageError about the file or folder `path`.
[[noreturn]] void fail(const std::string& path, std::string message, std::string help = {});

/// Returns "'a', 'b', 'c' and 5 more".
std::string quote_first_few(const std::vector<std::string>& names);

/// Escapes the control characters of the texts, including the line breaks that a name may have.
Diagnostic escape_diagnostic(Diagnostic diagnostic);

}  // namespace tutti::checkpoint
