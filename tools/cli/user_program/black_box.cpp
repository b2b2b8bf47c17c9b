#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/user_program/black_box.h>

#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <array>
#include <csignal>
#include <exception>
#include <new>
#include <span>
#include <sstream>
#include <thread>
#include <tuple>
#include <typeinfo>

namespace tutti::cli {

constexpr int max_calls = 64;

struct BlackBox::Record {
  enum class Stage : std::uint8_t { user_code, compiler, finished };

  const char* plugin = nullptr;
  Stage stage = Stage::user_code;
  std::array<char, 1024> thrown{};
  std::array<std::ptrdiff_t, max_calls> calls{};  ///< Offsets in the plug-in, from the innermost.
  std::size_t depth = 0;
};

namespace {

using Stage = BlackBox::Record::Stage;

BlackBox::Record* current = nullptr;  // for the handlers

// These calls are not promised to be safe in a handler, but the process is lost in any case.
// NOLINTBEGIN(bugprone-signal-handler)
void note_crash(int signal) {
  current->depth = 0;
  std::array<void*, max_calls> frames{};
  for (void* frame : std::span(frames).first(::backtrace(frames.data(), max_calls)))
    if (Dl_info info{};
        ::dladdr(frame, &info) != 0 && std::string_view(info.dli_fname) == current->plugin)
      // A return address is past its call.
      current->calls[current->depth++] =
          static_cast<char*>(frame) - static_cast<char*>(info.dli_fbase) - 1;
  std::ignore = std::raise(signal);
}
// NOLINTEND(bugprone-signal-handler)

[[noreturn]] void note_exception() {
  if (const std::type_info* type = abi::__cxa_current_exception_type()) {
    const char* name = abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr);
    std::string text = name != nullptr ? name : type->name();
    try {
      throw;
    } catch (const std::exception& error) {
      text += fmt::format(": {}", error.what());
    } catch (const char* message) {
      text += fmt::format(": {}", message);
    } catch (...) {  // NOLINT(bugprone-empty-catch): its type is all that is known
    }
    text.copy(current->thrown.data(), current->thrown.size() - 1);
  }
  std::abort();
}

void watch_this_thread() {
  // On a stack of its own, the handler outlives an endless recursion.
  static std::array<char, 1 << 17> spare{};
  const stack_t stack{.ss_sp = spare.data(), .ss_flags = 0, .ss_size = spare.size()};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = note_crash;
  action.sa_flags = static_cast<int>(SA_ONSTACK | SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP})
    ::sigaction(signal, &action, nullptr);
  std::set_terminate(note_exception);

  void* frame = nullptr;
  ::backtrace(&frame, 1);  // the first call loads a library, which a handler must not
}

}  // namespace

BlackBox::BlackBox(const Plugin& plugin) : plugin_(plugin) {
  void* shared =
      ::mmap(nullptr, sizeof(Record), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  record_ = new (shared) Record{.plugin = plugin.path().c_str()};
}

BlackBox::~BlackBox() { ::munmap(record_, sizeof(Record)); }

void BlackBox::run_user_code(const std::function<void()>& work) {
  current = record_;
  std::exception_ptr error;
  // A new thread has no handler above it, so an exception is not unwound before it is noted.
  std::thread([&] {
    stack_t usual{};
    ::sigaltstack(nullptr, &usual);
    watch_this_thread();
    try {
      work();
    } catch (const Error&) {
      error = std::current_exception();
    }
    ::sigaltstack(&usual, nullptr);
  }).join();
  record_->stage = Stage::compiler;
  if (error) std::rethrow_exception(error);
}

void BlackBox::finish() { record_->stage = Stage::finished; }

/// The innermost line that is the user's own.
FileLocation BlackBox::place_of_crash() const {
  std::vector<std::string> command{"addr2line", "--inlines", "--exe", plugin_.path()};
  for (const std::ptrdiff_t offset : std::span(record_->calls).first(record_->depth))
    command.push_back(fmt::format("{:#x}", offset));
  std::istringstream lines(record_->depth > 0 ? output_of(command).value_or("") : "");
  for (std::string line; std::getline(lines, line);) {
    // "/home/me/ring.cpp:12 (discriminator 3)"
    const std::size_t colon = line.rfind(':');
    const std::string file = line.substr(0, colon);
    const auto number = parse_integer(line.substr(colon + 1, line.find(' ', colon) - colon - 1));
    std::error_code unknown;
    const bool is_source = std::filesystem::equivalent(file, plugin_.source(), unknown);
    const bool is_library = file.find("/include/c++/") != std::string::npos ||
                            file.find("/include/tutti/") != std::string::npos ||
                            file.starts_with("/usr/");
    if (number > 0 && (is_source || !is_library))
      return FileLocation(is_source ? plugin_.source() : file,
                          static_cast<int>(number.value_or(0)));
  }
  return FileLocation(plugin_.source());
}

void BlackBox::explain(const Ending& ending) const {
  if (record_->stage == Stage::finished) return;
  const auto at = [&](std::string message, std::string help = {}) {
    return Diagnostic{
        .place = place_of_crash(), .message = std::move(message), .help = std::move(help)};
  };
  if (ending.signal == SIGKILL)
    throw EnvironmentError(at("the program was killed, perhaps for want of memory"));
  if (record_->stage == Stage::compiler)
    throw InternalError(
        at(fmt::format("tutti was ended by {} after the program had returned",
                       describe_signal(ending.signal)),
           "unless the program writes outside its own memory, this is a bug in tutti"));
  if (record_->thrown[0] != '\0')
    throw ProgramError(at(fmt::format("the program threw {}", record_->thrown.data())));
  if (ending.signal == 0)
    throw ProgramError(
        at(fmt::format("the program exited with status {}, and returned no Program", ending.status),
           "to refuse, call require(condition, message)"));
  throw ProgramError(at("the program crashed with " + describe_signal(ending.signal)));
}

}  // namespace tutti::cli
