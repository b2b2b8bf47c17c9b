// The entry point of the `tutti` command. The executable calls it, and so does the Python package,
// which takes over when the command is given a Python file or a PyTorch checkpoint.
#pragma once

#include <tutti/tools/checkpoint/dcp.h>
#include <tutti/tools/cli/commands.h>
#include <tutti/tools/cli/user_program/user_program.h>

#include <functional>
#include <string>
#include <vector>

namespace tutti::cli {

struct Invocation {
  std::vector<std::string> arguments;  ///< Without the command's own name.
  /// Set only in a Python process. Runs the `text` of a Python file, and returns its programs.
  std::function<std::vector<NamedProgram>(const std::string& path, const std::string& text)>
      load_python{};
  checkpoint::DcpCodec* dcp = nullptr;  ///< Set only in a Python process.
};

/// Runs a subcommand, and prints any error.
ExitCode run_command_line(const Invocation& invocation);

}  // namespace tutti::cli
