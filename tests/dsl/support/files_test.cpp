// Tests file reading, atomic file writing and text decoding.
#include <tutti/dsl/support/files.h>
#include <tutti/tests/support/testing.h>

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

namespace tutti::test {
namespace {

TEST_CASE("an uncommitted output file leaves the old contents untouched") {
  const TemporaryFolder folder;
  const std::string path = folder.write("x", "old");
  {
    OutputFile abandoned(path);
    abandoned.write("half of the ne");
  }
  CHECK(folder.list() == "x ");
  CHECK(folder.read("x") == "old");
}

TEST_CASE("writing through a symbolic link keeps the link") {
  const TemporaryFolder folder;
  std::filesystem::create_symlink("target", folder / "link");
  folder.write("link", "new");
  CHECK(std::filesystem::is_symlink(folder / "link"));
  CHECK(folder.read("target") == "new");
}

TEST_CASE("a bad path is a UsageError, and a full disk is an EnvironmentError") {
  const TemporaryFolder folder;
  CHECK(error_of<UsageError>([&] { const OutputFile file(folder / "no/x"); }) ==
        Containing("no/x: error: cannot write: No such file or directory"));
  CHECK(error_of<UsageError>([&] { const OutputFile file(folder.path()); }) ==
        Containing("Is a directory"));
  CHECK(error_of<UsageError>([&] { read_file(folder.path(), 10); }) ==
        Containing("cannot read: Is a directory"));
  CHECK(error_of<UsageError>([&] { read_file(folder.write("x", "12345"), 4); }) ==
        Containing("larger than the limit of 4 bytes"));
  CHECK(error_of<EnvironmentError>([] { OutputFile("/dev/full").write("x"); }) ==
        Containing("No space left"));
}

TEST_CASE("an output file leaves no trace until it is written") {
  const TemporaryFolder folder;
  OutputFile file(folder / "empty");
  CHECK(folder.list().empty());
  file.commit();
  CHECK(folder.list() == "empty ");
}

TEST_CASE("text is decoded by its byte order mark") {
  using namespace std::string_literals;
  for (const std::string& bytes :
       {"\xc3\xa9!"s, "\xef\xbb\xbf\xc3\xa9!"s, "\xff\xfe\xe9\0!\0"s, "\xfe\xff\0\xe9\0!"s})
    CHECK(decode_text(bytes, "x") == "\xc3\xa9!");
  CHECK(error_of<UsageError>([] { decode_text("\xff\xfe!", "x"); }) ==
        Containing("x: error: cannot decode UTF-16"));
}

TEST_CASE("a signal during a write removes the temporary files, and then ends the process") {
  const TemporaryFolder folder;
  folder.write("first", "earlier");
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    const pid_t child = ::fork();
    if (child == 0) {
      std::signal(number, SIG_DFL);
      error_of<EnvironmentError>([&] {
        OutputFile first(folder / "first");
        OutputFile second(folder / "second");
        first.write("new");
        first.close();
        second.write("new");
        std::raise(number);
        second.close();
        first.commit();
      });
      ::_exit(0);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    CHECK((WIFSIGNALED(status) && WTERMSIG(status) == number));
    CHECK(folder.list() == "first ");
    CHECK(folder.read("first") == "earlier");
  }
}

}  // namespace
}  // namespace tutti::test
