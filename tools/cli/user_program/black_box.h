#pragma once

#include <tutti/dsl/error.h>
#include <tutti/tools/cli/user_program/plugin.h>
#include <tutti/tools/cli/user_program/process.h>

#include <functional>

namespace tutti::cli {

/// Memory that a child process shares with its parent, in which it leaves how far it got, and where
/// in the plug-in it crashed or threw. Make it before the fork.
class BlackBox {
 public:
  explicit BlackBox(const Plugin& plugin);
  BlackBox(const BlackBox&) = delete;
  BlackBox& operator=(const BlackBox&) = delete;
  ~BlackBox();

  /// In the child. Passes on tutti's own errors; any other exception ends the process, where it was
  /// thrown.
  void run_user_code(const std::function<void()>& work);
  void finish();

  /// In the parent. Throws the error that explains the child's end, unless it finished.
  void explain(const Ending& ending) const;

  struct Record;

 private:
  FileLocation place_of_crash() const;

  const Plugin& plugin_;
  Record* record_;
};

}  // namespace tutti::cli
