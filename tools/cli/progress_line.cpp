#include <tutti/tools/cli/progress_line.h>

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <tuple>
#include <utility>

namespace tutti::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

const Clock::time_point command_start = Clock::now();

bool on_terminal() {
  const char* kind = ::secure_getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

/// With wrapping off, a long line is cut and can still be erased. The cursor goes back to the
/// margin, so that whatever else is printed starts there.
void draw(std::string_view text) {
  const std::string line = fmt::format("\r\x1b[K\x1b[?7l{}\x1b[?7h\r", text);
  std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace

ProgressLine::ProgressLine(std::string activity) : activity_(std::move(activity)) {
  if (on_terminal()) painter_ = std::thread(&ProgressLine::redraw_until_done, this);
}

ProgressLine::~ProgressLine() {
  if (!painter_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    done_ = true;
  }
  finished_.notify_one();
  painter_.join();
}

void ProgressLine::show(std::string activity) {
  const std::scoped_lock lock(mutex_);
  activity_ = std::move(activity);
}

void ProgressLine::erase() {
  if (on_terminal()) draw("");
}

void ProgressLine::redraw_until_done() {
  std::unique_lock lock(mutex_);
  bool drawn = false;
  for (auto next = command_start + 500ms; !finished_.wait_until(lock, next, [&] { return done_; });
       next = Clock::now() + 100ms) {
    const std::chrono::duration<double> elapsed = Clock::now() - command_start;
    draw(fmt::format("{:.1f} s: {}", elapsed.count(), activity_));
    drawn = true;
  }
  if (drawn) draw("");
}

}  // namespace tutti::cli
