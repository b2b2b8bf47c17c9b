// Turns a crash or an uncaught exception in a user's program into an error with a source line.
#pragma once

#include <tutti/dsl/error.h>
#include <tutti/tools/cli/user_program/process.h>

#include <functional>

namespace tutti::cli {

/// Owns memory shared between a child process and its parent. The child records there how far it
/// got, and where in the plug-in (the user's file, built as a shared library) it crashed or threw.
/// Construct the recorder before the fork.
class CrashRecorder {
 public:
  /// `plugin` is the path of the plug-in. It is empty for a Python file, whose exceptions and
  /// crash sites Python reports itself.
  CrashRecorder(std::string source, std::string plugin);
  CrashRecorder(const CrashRecorder&) = delete;
  CrashRecorder& operator=(const CrashRecorder&) = delete;
  ~CrashRecorder();

  /// Runs `work`. Call in the child. For a plug-in, crash handlers are installed, and only tutti's
  /// own errors propagate. Any other exception is recorded, and aborts the process at the throw
  /// site.
  void run_user_code(const std::function<void()>& work);

  /// Records that the child is about to exit normally. Call in the child.
  void mark_finished();

  /// Throws an error that explains why the child died, unless the child called `mark_finished`.
  /// Call in the parent.
  void throw_if_crashed(const ExitStatus& exit_status) const;

  struct Record;

 private:
  void run_with_handlers(const std::function<void()>& work);
  FileLocation crash_location() const;

  std::string source_;
  std::string plugin_;
  Record* record_;
};

}  // namespace tutti::cli
