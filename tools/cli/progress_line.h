#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace tutti::cli {

/// What the command is doing and how long it has run, on a line of the terminal that it erases
/// when it goes. It shows nothing in the first half second, or where standard error is no terminal.
class ProgressLine {
 public:
  explicit ProgressLine(std::string activity);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(std::string activity);

  /// For a line that a child process may have left.
  static void erase();

 private:
  void redraw_until_done();

  std::mutex mutex_;
  std::condition_variable finished_;
  std::string activity_;
  bool done_ = false;
  std::thread painter_;
};

}  // namespace tutti::cli
