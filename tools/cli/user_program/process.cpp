#include <tutti/dsl/error.h>
#include <tutti/tools/cli/user_program/process.h>

#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <sstream>
#include <system_error>
#include <utility>

namespace tutti::cli {
namespace {

std::vector<char*> to_argv(std::vector<std::string>& command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  return arguments;
}

[[noreturn]] void throw_cannot_run(const std::string& program, int error, const std::string& help) {
  throw EnvironmentError(
      fmt::format("cannot run '{}': {}", program, std::generic_category().message(error)), help);
}

}  // namespace

ExitStatus wait_for_child(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) != child)
    if (errno != EINTR)
      throw EnvironmentError("cannot wait for a child process: " +
                             std::generic_category().message(errno));
  return WIFSIGNALED(status) ? ExitStatus{.signal = WTERMSIG(status)}
                             : ExitStatus{.code = WEXITSTATUS(status)};
}

ExitStatus run_process(std::vector<std::string> command, int output, const std::string& help) {
  const std::vector<char*> arguments = to_argv(command);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      ::posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw_cannot_run(command[0], error, help);
  return wait_for_child(child);
}

void replace_process(std::vector<std::string> command, const std::string& help) {
  const std::vector<char*> arguments = to_argv(command);
  ::execvp(arguments[0], arguments.data());
  throw_cannot_run(command[0], errno, help);
}

std::optional<std::string> capture_output(std::vector<std::string> command) {
  if (!find_executable(command[0])) return std::nullopt;
  const int memory_file = ::memfd_create("output", MFD_CLOEXEC);
  if (memory_file < 0) return std::nullopt;
  const bool succeeded = run_process(std::move(command), memory_file).succeeded();
  std::string text(std::max<off_t>(::lseek(memory_file, 0, SEEK_END), 0), '\0');
  const bool read_all = ::pread(memory_file, text.data(), text.size(), 0) == std::ssize(text);
  ::close(memory_file);
  return succeeded && read_all ? std::optional(text) : std::nullopt;
}

std::optional<std::string> find_executable(const std::string& name) {
  const auto is_executable = [](const std::string& path) {
    std::error_code ignored;
    return ::access(path.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(path, ignored);
  };
  if (name.find('/') != std::string::npos)
    return is_executable(name) ? std::optional(name) : std::nullopt;
  std::istringstream folders(environment_variable("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');)
    if (std::string path = std::filesystem::path(folder) / name; is_executable(path)) return path;
  return std::nullopt;
}

std::string environment_variable(const char* variable) {
  const char* value = ::secure_getenv(variable);
  return value == nullptr ? "" : value;
}

std::string describe_signal(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name == nullptr ? fmt::format("signal {}", signal)
                         : fmt::format("SIG{} ({})", name, ::sigdescr_np(signal));
}

}  // namespace tutti::cli
