#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/user_program/black_box.h>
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

void require_cpp(const std::string& source) {
  constexpr std::array<std::string_view, 5> extensions{".cpp", ".cc", ".cxx", ".c++", ".c"};
  const std::string extension = std::filesystem::path(source).extension();
  if (find_name(extensions, extension)) return;
  throw UsageError(Diagnostic{
      .place = FileLocation(source),
      .message = "a program is a built-in name, or a C++ file whose name ends in .cpp",
      .help = extension == ".py" ? "the manual's page on MSCCLang maps its calls to tutti's"
                                 : "`tutti list` shows the built-in ones"});
}

ProgramEntry load(const Plugin& plugin, const Flag& wanted) {
  const auto fail = [&](std::string message, std::string help) {
    return Diagnostic{.place = FileLocation(plugin.source()),
                      .message = std::move(message),
                      .help = std::move(help)};
  };
  void* library = nullptr;
  const std::vector<ProgramEntry> entries =
      programs_registered_by([&] { library = ::dlopen(plugin.path().c_str(), RTLD_NOW); });
  if (library == nullptr) {
    const std::string cause = ::dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is by thread
    std::ignore = std::remove(plugin.path().c_str());
    throw EnvironmentError(fail("cannot load what was built: " + cause,
                                "it is no longer in the cache, so the next run builds it anew"));
  }
  if (entries.empty())
    throw ProgramError(
        fail("the file registers no program",
             R"(after the function, write TUTTI_PROGRAM(its_name, "what it does");)"));

  std::vector<std::string_view> names;
  for (const ProgramEntry& entry : entries) names.emplace_back(entry.name);
  if (wanted) return entries[choose("program", names, *wanted)];
  if (entries.size() == 1) return entries[0];
  if (const auto namesake =
          find_name(names, std::filesystem::path(plugin.source()).stem().string()))
    return entries[*namesake];
  throw UsageError(fail(fmt::format("the file has several programs: {}", fmt::join(names, ", ")),
                        "choose one with --entry NAME"));
}

/// Standard output is for the XML, so what the program prints goes to standard error.
class PrintsToStandardError {
 public:
  PrintsToStandardError() {
    std::ignore = std::setvbuf(stdout, nullptr, _IONBF, 0);  // a crash must not swallow them
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  PrintsToStandardError(const PrintsToStandardError&) = delete;
  PrintsToStandardError& operator=(const PrintsToStandardError&) = delete;
  ~PrintsToStandardError() {
    std::cout.flush();
    ::dup2(output_, STDOUT_FILENO);
    ::close(output_);
  }

 private:
  int output_ = ::dup(STDOUT_FILENO);
};

}  // namespace

bool names_file(const std::string& program) {
  return program.find_first_of("./") != std::string::npos;
}

Status with_user_program(const std::string& source, const Flag& entry,
                         const std::function<Program(const ProgramEntry&)>& record,
                         const std::function<void(const Program&)>& finish) {
  require_cpp(source);
  const Plugin plugin(source);
  BlackBox box(plugin);
  const pid_t child = ::fork();
  if (child < 0)
    throw EnvironmentError("cannot start a process: " + std::generic_category().message(errno));

  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // an endless loop must not outlive the command
    const Status status = report_errors([&] {
      std::optional<Program> program;
      box.run_user_code([&] {
        const PrintsToStandardError diversion;
        program = record(load(plugin, entry));
      });
      if (program) finish(*program);
      return Status::fine;
    });
    box.finish();
    ::_exit(static_cast<int>(status));
  }

  const Ending ending = wait_for(child);
  // As a built-in program would end, when what reads the XML has had enough.
  if (ending.signal == SIGPIPE) std::ignore = std::raise(SIGPIPE);
  if (ending.signal != 0) ProgressLine::erase();
  box.explain(ending);
  return static_cast<Status>(ending.status);
}

}  // namespace tutti::cli
