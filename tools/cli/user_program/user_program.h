// Implements `tutti compile my.cpp` and `tutti compile my.py`. A C++ file is built as a shared
// library (a plug-in). The user's code runs in a child process, so that the command can report a
// crash instead of dying with it.
#pragma once

#include <tutti/programs/registry.h>
#include <tutti/tools/cli/commands.h>

#include <functional>
#include <string>
#include <vector>

namespace tutti::cli {

/// A program in either language. `record` takes settings of the form NAME=VALUE.
struct NamedProgram {
  std::string name;
  std::function<Program(const Topology&, const std::vector<std::string>& settings)> record;
};

NamedProgram to_named_program(const ProgramEntry& entry);

/// Returns whether `program` is a path. No built-in program has a dot or a slash in its name.
bool is_source_path(const std::string& program);

bool is_python_file(const std::string& path);

/// Loads the file, calls `record` on the program that the arguments select, and passes the result
/// to `finish`. Both callbacks run in the child, which prints its own errors. Returns the child's
/// exit code, or throws if the build fails or the child crashes. For a Python file,
/// `Invocation::load_python` must be set.
ExitCode with_user_program(const CompileArguments& arguments,
                           const std::function<Program(const NamedProgram&)>& record,
                           const std::function<void(const Program&)>& finish);

}  // namespace tutti::cli
