#include <tutti/tests/tools/command.h>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tutti::test {

CommandResult Shell::tutti(std::vector<std::string> arguments, const std::string& output,
                           const std::string& errors) const {
  arguments.insert(arguments.begin(), TUTTI_BUILD "/tutti");
  return run(std::move(arguments), output, errors);
}

CommandResult Shell::script(const std::string& line) const {
  // The g++ wrapper adds the build's sanitizer flags, which a program needs to link to the library.
  const std::string prelude = R"(exec 2>&1; TUTTI=$0; PATH=$TUTTI:$PATH
                                 g++() { command )" TUTTI_CXX R"( "$@"; }; )";
  return run({"bash", "-c", prelude + line, TUTTI_BUILD}, "", "");
}

CommandResult Shell::run(std::vector<std::string> command, const std::string& output,
                         const std::string& errors) const {
  command.insert(command.begin(), variables.begin(), variables.end());
  command.insert(command.begin(), {"/usr/bin/env", "XDG_CACHE_HOME=" + cache_.path()});
  std::vector<char*> argv;
  for (std::string& argument : command) argv.push_back(argument.data());
  argv.push_back(nullptr);

  const TemporaryFolder streams;
  const std::string out = streams.write("out", "");
  const std::string err = streams.write("err", "");
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addchdir_np(&actions, path().c_str());
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO,
                                     (output.empty() ? out : output).c_str(), O_WRONLY, 0);
  ::posix_spawn_file_actions_addopen(
      &actions, STDERR_FILENO, (errors.empty() ? err : errors).c_str(), O_WRONLY | O_NOCTTY, 0);
  pid_t child = 0;
  const int error = ::posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  REQUIRE(error == 0);

  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), streams.read("out"),
          streams.read("err")};
}

}  // namespace tutti::test
