#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/user_program/crash_recorder.h>
#include <tutti/tools/cli/user_program/user_program.h>

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <iostream>
#include <system_error>
#include <tuple>

namespace tutti::cli {
namespace {

void require_cpp_extension(const std::string& source) {
  constexpr std::array<std::string_view, 5> extensions{".cpp", ".cc", ".cxx", ".c++", ".c"};
  const std::string extension = std::filesystem::path(source).extension();
  if (find_name(extensions, extension)) return;
  throw UsageError(Diagnostic{
      .place = FileLocation(source),
      .message = "a program is a built-in name, or a C++ file whose name ends in .cpp",
      .help = extension == ".py" ? "the manual's page on MSCCLang maps its calls to tutti's"
                                 : "`tutti list` shows the built-in ones"});
}

/// Loads the plug-in and returns one of the programs that it registers: the requested one, the only
/// one, or the one named after the file.
ProgramEntry load_program(const Plugin& plugin, const Flag& requested) {
  const auto diagnostic = [&](std::string message, std::string help) {
    return Diagnostic{.place = FileLocation(plugin.source()),
                      .message = std::move(message),
                      .help = std::move(help)};
  };
  void* library = nullptr;
  const std::vector<ProgramEntry> entries =
      programs_registered_by([&] { library = ::dlopen(plugin.path().c_str(), RTLD_NOW); });
  if (library == nullptr) {
    const std::string cause = ::dlerror();  // NOLINT(concurrency-mt-unsafe): thread-local in glibc
    std::ignore = std::remove(plugin.path().c_str());
    throw EnvironmentError(
        diagnostic("cannot load the compiled plug-in: " + cause,
                   "it was removed from the cache, so the next run rebuilds it"));
  }
  if (entries.empty())
    throw ProgramError(
        diagnostic("the file registers no program",
                   R"(after the function, write TUTTI_PROGRAM(its_name, "what it does");)"));

  std::vector<std::string_view> names;
  for (const ProgramEntry& entry : entries) names.emplace_back(entry.name);
  if (requested) return entries[parse_choice("program", names, *requested)];
  if (entries.size() == 1) return entries[0];
  if (const auto stem_match =
          find_name(names, std::filesystem::path(plugin.source()).stem().string()))
    return entries[*stem_match];
  throw UsageError(
      diagnostic(fmt::format("the file has several programs: {}", fmt::join(names, ", ")),
                 "choose one with --entry NAME"));
}

/// Redirects standard output to standard error for its lifetime, so that whatever the user's
/// program prints stays out of the XML.
class StdoutToStderr {
 public:
  StdoutToStderr() {
    // Unbuffered, so that a crash loses no output.
    std::ignore = std::setvbuf(stdout, nullptr, _IONBF, 0);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  StdoutToStderr(const StdoutToStderr&) = delete;
  StdoutToStderr& operator=(const StdoutToStderr&) = delete;
  ~StdoutToStderr() {
    std::cout.flush();
    ::dup2(saved_stdout_, STDOUT_FILENO);
    ::close(saved_stdout_);
  }

 private:
  int saved_stdout_ = ::dup(STDOUT_FILENO);
};

}  // namespace

bool is_source_path(const std::string& program) {
  return program.find_first_of("./") != std::string::npos;
}

ExitCode with_user_program(const std::string& source, const Flag& entry,
                           const std::function<Program(const ProgramEntry&)>& record,
                           const std::function<void(const Program&)>& finish) {
  require_cpp_extension(source);
  const Plugin plugin(source);
  CrashRecorder recorder(plugin);
  const pid_t child = ::fork();
  if (child < 0)
    throw EnvironmentError("cannot start a process: " + std::generic_category().message(errno));

  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // Kill the child if the command dies first.
    const ExitCode status = report_errors([&] {
      std::optional<Program> program;
      recorder.run_user_code([&] {
        const StdoutToStderr redirect;
        program = record(load_program(plugin, entry));
      });
      if (program) finish(*program);
      return ExitCode::success;
    });
    recorder.mark_finished();
    ::_exit(static_cast<int>(status));
  }

  const ExitStatus exit_status = wait_for_child(child);
  // If the reader of the XML closed the pipe, die of SIGPIPE as for a built-in program.
  if (exit_status.signal == SIGPIPE) std::ignore = std::raise(SIGPIPE);
  if (exit_status.signal != 0) ProgressLine::erase();
  recorder.throw_if_crashed(exit_status);
  return static_cast<ExitCode>(exit_status.code);
}

}  // namespace tutti::cli
