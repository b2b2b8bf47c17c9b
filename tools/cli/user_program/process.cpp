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

Ending wait_for(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) != child)
    if (errno != EINTR)
      throw EnvironmentError("cannot wait for a child process: " +
                             std::generic_category().message(errno));
  return WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)}
                             : Ending{.status = WEXITSTATUS(status)};
}

Ending run_process(std::vector<std::string> command, int output, const std::string& help) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      ::posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw EnvironmentError(
        fmt::format("cannot run '{}': {}", command[0], std::generic_category().message(error)),
        help);
  return wait_for(child);
}

std::optional<std::string> output_of(std::vector<std::string> command) {
  if (!find_executable(command[0])) return std::nullopt;
  const int memory = ::memfd_create("output", MFD_CLOEXEC);
  if (memory < 0) return std::nullopt;
  const bool fine = run_process(std::move(command), memory).fine();
  std::string text(std::max<off_t>(::lseek(memory, 0, SEEK_END), 0), '\0');
  const bool whole = ::pread(memory, text.data(), text.size(), 0) == std::ssize(text);
  ::close(memory);
  return fine && whole ? std::optional(text) : std::nullopt;
}

std::optional<std::string> find_executable(const std::string& name) {
  const auto runs = [](const std::string& path) {
    std::error_code unknown;
    return ::access(path.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(path, unknown);
  };
  if (name.find('/') != std::string::npos) return runs(name) ? std::optional(name) : std::nullopt;
  std::istringstream folders(environment("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');)
    if (std::string path = std::filesystem::path(folder) / name; runs(path)) return path;
  return std::nullopt;
}

std::string environment(const char* variable) {
  const char* value = ::secure_getenv(variable);
  return value == nullptr ? "" : value;
}

std::string describe_signal(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name == nullptr ? fmt::format("signal {}", signal)
                         : fmt::format("SIG{} ({})", name, ::sigdescr_np(signal));
}

}  // namespace tutti::cli
