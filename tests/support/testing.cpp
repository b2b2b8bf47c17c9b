#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/hash.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tests/support/testing.h>

#include <cstdlib>
#include <filesystem>
#include <set>

namespace tutti::test {

std::string with_relative_lines(std::string text, int first_line, SourceLocation where) {
  for (const std::string& prefix : {std::string(where.file_name()) + ":", std::string("line ")})
    for (std::size_t at = 0; (at = text.find(prefix, at)) != std::string::npos;) {
      const std::size_t digits = at + prefix.size();
      const std::size_t end = text.find_first_not_of("0123456789", digits);
      if (const auto line = parse_integer(text.substr(digits, end - digits)))
        text.replace(at, end - at, "+" + std::to_string(*line - first_line));
      ++at;
    }
  return text;
}

std::string replaced(std::string text, std::string_view old, std::string_view with) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size())
    text.replace(at, old.size(), with);
  return text;
}

std::uint64_t Random::bits() { return mix64(state_++); }

int trials(int usual) {
  constexpr int max_trials = 1'000'000'000;
  const char* text = std::getenv("TUTTI_TRIALS");  // NOLINT(concurrency-mt-unsafe)
  if (text == nullptr) return usual;
  const std::int64_t count = parse_integer(text).value_or(0);
  if (count < 1 || count > max_trials)
    FAIL("TUTTI_TRIALS must be an integer from 1 to ", max_trials, ", not '", std::string(text),
         "'");
  return static_cast<int>(count);
}

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::temp_directory_path() / "tutti-test-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) throw EnvironmentError("cannot create " + path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(std::string_view name, std::string_view bytes) const {
  std::string path = *this / name;
  create_folder(std::filesystem::path(path).parent_path());
  OutputFile file(path);
  file.write(bytes);
  file.commit();
  return path;
}

std::string TemporaryFolder::read(std::string_view name) const {
  return read_file(*this / name, 1 << 30);
}

std::string TemporaryFolder::list(std::string_view subfolder) const {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(*this / subfolder))
    names.insert(entry.path().filename());
  std::string text;
  for (const std::string& name : names) text += name + " ";
  return text;
}

}  // namespace tutti::test
