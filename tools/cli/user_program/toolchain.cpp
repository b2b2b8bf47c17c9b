#include <tutti/dsl/error.h>
#include <tutti/programs/registry.h>
#include <tutti/tools/cli/user_program/process.h>
#include <tutti/tools/cli/user_program/toolchain.h>

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <sstream>

namespace tutti::cli {
namespace {

namespace fs = std::filesystem;

/// Splits `text` at whitespace, so "ccache g++" is two words. A word that starts with a double
/// quote runs to the closing quote. Any other quote is an ordinary character.
std::vector<std::string> split_words(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> std::quoted(word);) words.push_back(word);
  return words;
}

fs::path loaded_library_path() {
  Dl_info info{};
  if (::dladdr(reinterpret_cast<const void*>(&register_program), &info) == 0)
    throw EnvironmentError("cannot find tutti's own library");
  return fs::weakly_canonical(info.dli_fname);
}

/// Returns the folder that contains `include`. In a build tree, that is the library's own folder.
/// In an installation, it is the parent of `lib` or `lib/x86_64-linux-gnu`.
fs::path install_prefix(const fs::path& library) {
  std::error_code ignored;
  for (const char* up : {".", "..", "../.."})
    if (const fs::path prefix = (library.parent_path() / up).lexically_normal();
        fs::exists(prefix / "include/tutti/programs/prelude.h", ignored))
      return prefix;
  throw EnvironmentError(fmt::format("tutti's headers are not beside {}", library.string()),
                         "keep the include folder with the library");
}

/// Returns the file's path, size and modification time, which change when the file is replaced.
std::string file_fingerprint(const std::string& path) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  return fmt::format("{} {} {}.{}\n", path, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

}  // namespace

Toolchain::Toolchain() : flags_(split_words(environment_variable("CXXFLAGS"))) {
  const std::string named = environment_variable("CXX");
  compiler_ = find_executable(named) ? std::vector{named} : split_words(named);
  if (compiler_.empty()) compiler_ = {"c++"};

  const fs::path library = loaded_library_path();
  const fs::path prefix = install_prefix(library);
  std::ranges::copy(split_words(TUTTI_USER_FLAGS), std::back_inserter(flags_));
  flags_.insert(flags_.end(), {"-I", prefix / "precompiled", "-I", prefix / "include", "-shared",
                               "-Wl,--no-undefined", library});
}

std::string Toolchain::identity() const {
  std::string text = fmt::format("{}\n{}\n", fmt::join(compiler_, "\n"), fmt::join(flags_, "\n"));
  for (const std::string& word : compiler_)
    if (const auto path = find_executable(word)) text += file_fingerprint(*path);
  // Dependency files omit precompiled headers, so the library's fingerprint stands in for them.
  text += file_fingerprint(loaded_library_path());
  for (const char* variable : {"CPATH", "CPLUS_INCLUDE_PATH"})
    text += environment_variable(variable) + "\n";
  return text;
}

void Toolchain::build(const std::string& source, const std::string& plugin,
                      const std::string& depfile) const {
  const bool reads_as_option = source.starts_with('-') || source.starts_with('@');
  std::vector<std::string> command = compiler_;
  command.insert(command.end(),
                 {"-x", "c++", reads_as_option ? "./" + source : source, "-x", "none"});
  command.insert(command.end(), flags_.begin(), flags_.end());
  command.insert(command.end(), {"-MD", "-MT", "plugin", "-MF", depfile, "-o", plugin});

  const ExitStatus exit_status = run_process(
      command, STDERR_FILENO, "install a C++20 compiler, such as g++ 12, or name one in CXX");
  if (exit_status.signal != 0)
    throw EnvironmentError(
        fmt::format("'{}' was killed by {}", command[0], describe_signal(exit_status.signal)));
  if (exit_status.code != 0)
    throw ProgramError(
        Diagnostic{.place = FileLocation(source),
                   .message = fmt::format("{} could not build it", fmt::join(compiler_, " "))});
}

std::vector<std::string> parse_prerequisites(std::string_view rule) {
  std::vector<std::string> files{""};
  for (std::size_t i = rule.find(':') + 1; i < rule.size(); ++i) {
    const std::string_view pair = rule.substr(i, 2);
    if (pair == "\\ " || pair == "\\\t" || pair == "\\#" || pair == "\\:" || pair == "$$")
      files.back() += rule[++i];
    else if (pair == "\\\n" || rule[i] == ' ' || rule[i] == '\n')
      files.emplace_back();
    else
      files.back() += rule[i];
  }
  std::erase(files, "");
  return files;
}

}  // namespace tutti::cli
