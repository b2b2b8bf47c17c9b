// The `tutti` executable.
#include <tutti/tools/cli/command_line.h>

int main(int argc, char** argv) {
  return static_cast<int>(tutti::cli::run_command_line({.arguments = {argv + 1, argv + argc}}));
}
