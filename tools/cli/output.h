// The way from a program to a file, which the commands that make a schedule share.
#pragma once

#include <tutti/compiler/compile.h>
#include <tutti/dsl/support/files.h>
#include <tutti/tools/cli/commands.h>

#include <optional>
#include <string>

namespace tutti::cli {

CompileOptions options_of(const OutputArguments& arguments);

class ScheduleOutput {
 public:
  /// All that can be refused is refused here, before the long work.
  explicit ScheduleOutput(const OutputArguments& arguments);

  /// Shows its progress, and prints the warnings.
  VerifiedSchedule compile(const Program& program, const Topology& topology,
                           const std::string& name, const CompileObserver::Dump& dump = {}) const;

  /// Gives false if no file was named.
  bool write(const Schedule& schedule);

 private:
  CompileOptions options_;
  Flag path_;
  std::optional<OutputFile> file_;
};

/// "allreduce on 8 ranks, in place: ", and its size.
std::string summarize(const VerifiedSchedule& verified);

/// "96 steps in 16 thread blocks, verified".
std::string describe_size(const VerifiedSchedule& verified);

}  // namespace tutti::cli
