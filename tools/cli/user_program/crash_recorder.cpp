#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/user_program/crash_recorder.h>

#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <array>
#include <csignal>
#include <exception>
#include <filesystem>
#include <new>
#include <span>
#include <sstream>
#include <thread>
#include <tuple>
#include <typeinfo>

namespace tutti::cli {

constexpr int max_backtrace_frames = 64;

struct CrashRecorder::Record {
  enum class Stage : std::uint8_t { user_code, compiler, finished };

  const char* plugin = nullptr;
  Stage stage = Stage::user_code;
  std::array<char, 1024> thrown{};  ///< The uncaught exception's type and message, if any.
  /// Backtrace as offsets into the plug-in, innermost frame first.
  std::array<std::ptrdiff_t, max_backtrace_frames> frame_offsets{};
  std::size_t depth = 0;
};

namespace {

CrashRecorder::Record* active_crash_record = nullptr;  // Used by the signal and terminate handlers.

// Records the backtrace and re-raises the signal. These calls are not async-signal-safe, but the
// process is about to die anyway.
// NOLINTBEGIN(bugprone-signal-handler)
void record_crash(int signal) {
  active_crash_record->depth = 0;
  std::array<void*, max_backtrace_frames> frames{};
  for (void* frame : std::span(frames).first(::backtrace(frames.data(), max_backtrace_frames)))
    if (Dl_info info{}; ::dladdr(frame, &info) != 0 &&
                        std::string_view(info.dli_fname) == active_crash_record->plugin)
      // Subtract 1, because a return address points just past the call instruction.
      active_crash_record->frame_offsets[active_crash_record->depth++] =
          static_cast<char*>(frame) - static_cast<char*>(info.dli_fbase) - 1;
  std::ignore = std::raise(signal);
}
// NOLINTEND(bugprone-signal-handler)

/// The terminate handler. Records the current exception, and aborts.
[[noreturn]] void record_uncaught_exception() {
  if (const std::type_info* type = abi::__cxa_current_exception_type()) {
    const char* name = abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr);
    std::string text = name != nullptr ? name : type->name();
    try {
      throw;
    } catch (const std::exception& error) {
      text += fmt::format(": {}", error.what());
    } catch (const char* message) {
      text += fmt::format(": {}", message);
    } catch (...) {  // NOLINT(bugprone-empty-catch): only the type is known
    }
    text.copy(active_crash_record->thrown.data(), active_crash_record->thrown.size() - 1);
  }
  std::abort();
}

void install_crash_handlers() {
  // An alternate stack lets the handler run after a stack overflow.
  static std::array<char, 1 << 17> signal_stack{};
  const stack_t stack{.ss_sp = signal_stack.data(), .ss_flags = 0, .ss_size = signal_stack.size()};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = record_crash;
  action.sa_flags = static_cast<int>(SA_ONSTACK | SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP})
    ::sigaction(signal, &action, nullptr);
  std::set_terminate(record_uncaught_exception);

  void* frame = nullptr;
  ::backtrace(&frame, 1);  // The first call loads a library, which a signal handler must not do.
}

}  // namespace

CrashRecorder::CrashRecorder(std::string source, std::string plugin)
    : source_(std::move(source)), plugin_(std::move(plugin)) {
  void* shared =
      ::mmap(nullptr, sizeof(Record), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  record_ = new (shared) Record{.plugin = plugin_.c_str()};
}

CrashRecorder::~CrashRecorder() { ::munmap(record_, sizeof(Record)); }

void CrashRecorder::run_user_code(const std::function<void()>& work) {
  if (plugin_.empty())
    work();
  else
    run_with_handlers(work);
  record_->stage = Record::Stage::compiler;
}

void CrashRecorder::run_with_handlers(const std::function<void()>& work) {
  active_crash_record = record_;
  std::exception_ptr error;
  // A new thread has no enclosing catch block, so any exception other than a tutti::Error calls
  // std::terminate before the stack is unwound, and the backtrace still shows the throw site.
  std::thread([&] {
    stack_t previous_stack{};
    ::sigaltstack(nullptr, &previous_stack);
    install_crash_handlers();
    try {
      work();
    } catch (const Error&) {
      error = std::current_exception();
    }
    ::sigaltstack(&previous_stack, nullptr);
  }).join();
  if (error) std::rethrow_exception(error);
}

void CrashRecorder::mark_finished() { record_->stage = Record::Stage::finished; }

/// Returns the innermost line of the backtrace that is in the user's code and not in a library.
/// Falls back to the source file with no line.
FileLocation CrashRecorder::crash_location() const {
  std::vector<std::string> command{"addr2line", "--inlines", "--exe", plugin_};
  for (const std::ptrdiff_t offset : std::span(record_->frame_offsets).first(record_->depth))
    command.push_back(fmt::format("{:#x}", offset));
  std::istringstream lines(record_->depth > 0 ? capture_output(command).value_or("") : "");
  for (std::string line; std::getline(lines, line);) {
    // A line looks like "/home/me/ring.cpp:12 (discriminator 3)".
    const std::size_t colon = line.rfind(':');
    const std::string file = line.substr(0, colon);
    const auto number = parse_integer(line.substr(colon + 1, line.find(' ', colon) - colon - 1));
    std::error_code ignored;
    const bool is_source = std::filesystem::equivalent(file, source_, ignored);
    const bool is_library = file.find("/include/c++/") != std::string::npos ||
                            file.find("/include/tutti/") != std::string::npos ||
                            file.starts_with("/usr/");
    if (number > 0 && (is_source || !is_library))
      return FileLocation(is_source ? source_ : file, static_cast<int>(number.value_or(0)));
  }
  return FileLocation(source_);
}

void CrashRecorder::throw_if_crashed(const ExitStatus& exit_status) const {
  if (record_->stage == Record::Stage::finished) return;
  const auto at_crash_site = [&](std::string message, std::string help = {}) {
    return Diagnostic{
        .place = crash_location(), .message = std::move(message), .help = std::move(help)};
  };
  if (exit_status.signal == SIGKILL)
    throw EnvironmentError(
        at_crash_site("the program was killed, perhaps because it ran out of memory"));
  if (record_->stage == Record::Stage::compiler)
    throw InternalError(
        at_crash_site(fmt::format("tutti was killed by {} after the program had returned",
                                  describe_signal(exit_status.signal)),
                      "unless the program writes outside its own memory, this is a bug in tutti"));
  if (record_->thrown[0] != '\0')
    throw ProgramError(at_crash_site(fmt::format("the program threw {}", record_->thrown.data())));
  if (exit_status.signal == 0)
    throw ProgramError(at_crash_site(
        fmt::format("the program exited with status {}, and returned no Program", exit_status.code),
        "to reject a parameter or a topology, call require(condition, message)"));
  throw ProgramError(
      at_crash_site("the program crashed with " + describe_signal(exit_status.signal)));
}

}  // namespace tutti::cli
