#include <tutti/dsl/error.h>
#include <tutti/tools/cli/commands.h>
#include <tutti/tools/cli/user_program/process.h>
#include <tutti/tools/cli/user_program/python_process.h>

#include <fmt/core.h>

namespace tutti::cli {

void restart_in_python(const std::vector<std::string>& arguments) {
  const std::string help =
      "install tutti's Python package with pip, or name a Python that has it in "
      "TUTTI_PYTHON_EXECUTABLE";
  // -c adds the working directory to sys.path, where a file could hide the package.
  const std::string script = fmt::format(R"(import sys
sys.path[:] = filter(None, sys.path)
try:
    from tutti._program_file import main
except ImportError as error:
    print(f"error: {{sys.executable}} cannot import tutti's compiler: {{error}}", file=sys.stderr)
    print("help: {}", file=sys.stderr)
    sys.exit({})
main())",
                                         help, static_cast<int>(ExitCode::environment_error));
  const std::string named = environment_variable("TUTTI_PYTHON_EXECUTABLE");
  // Output is unbuffered, so that a crash loses none of it.
  std::vector<std::string> command{named.empty() ? "python3" : named, "-u", "-c", script};
  command.insert(command.end(), arguments.begin(), arguments.end());
  replace_process(std::move(command), help);
}

}  // namespace tutti::cli
