// `tutti compile my.cpp`: the file is built as a plug-in, and run in a child process so that no
// fault of its can end the command without a word.
#pragma once

#include <tutti/programs/registry.h>
#include <tutti/tools/cli/commands.h>

#include <functional>
#include <string>

namespace tutti::cli {

/// Whether it names a file. No built-in program has a dot or a slash in its name.
bool names_file(const std::string& program);

/// Records the file's program, or that named `entry`, and has `finish` take it from there. Both
/// run in the child, which reports its own errors.
Status with_user_program(const std::string& source, const Flag& entry,
                         const std::function<Program(const ProgramEntry&)>& record,
                         const std::function<void(const Program&)>& finish);

}  // namespace tutti::cli
