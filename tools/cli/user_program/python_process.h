// Hands the command over to Python. The executable does not link to Python: the Python package has
// the same command line, and can also load a Python file or a PyTorch checkpoint.
#pragma once

#include <string>
#include <vector>

namespace tutti::cli {

/// Replaces this process with the interpreter that TUTTI_PYTHON_EXECUTABLE names, or else python3,
/// which runs the command with `arguments`. Throws an EnvironmentError if there is no such
/// interpreter. If the interpreter lacks the package, it prints an error and exits with the same
/// status.
[[noreturn]] void restart_in_python(const std::vector<std::string>& arguments);

}  // namespace tutti::cli
