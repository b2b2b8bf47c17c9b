// Implements `tutti compile my.cpp`. The file is built as a shared library (a plug-in) and run in a
// child process, so that the command can report a crash in the user's code instead of dying with
// it.
#pragma once

#include <tutti/programs/registry.h>
#include <tutti/tools/cli/commands.h>

#include <functional>
#include <string>

namespace tutti::cli {

/// Returns whether `program` is a path. No built-in program has a dot or a slash in its name.
bool is_source_path(const std::string& program);

/// Builds `source`, calls `record` on its program (the one named `entry`, if given), and passes the
/// result to `finish`. Both callbacks run in the child, which prints its own errors. Returns the
/// child's exit code, or throws if the build fails or the child crashes.
ExitCode with_user_program(const std::string& source, const Flag& entry,
                           const std::function<Program(const ProgramEntry&)>& record,
                           const std::function<void(const Program&)>& finish);

}  // namespace tutti::cli
