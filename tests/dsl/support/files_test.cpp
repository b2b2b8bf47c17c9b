#include <tutti/dsl/support/files.h>
#include <tutti/tests/support/testing.h>

#include <filesystem>

namespace tutti::test {
namespace {

TEST_CASE("a file appears whole or not at all") {
  const TemporaryFolder folder;
  const std::string path = folder.write("x", "old");
  {
    OutputFile abandoned(path);
    abandoned.write("half of the ne");
  }
  CHECK(folder.list() == "x ");
  CHECK(folder.read("x") == "old");
}

TEST_CASE("writing through a link keeps the link") {
  const TemporaryFolder folder;
  std::filesystem::create_symlink("target", folder / "link");
  folder.write("link", "new");
  CHECK(std::filesystem::is_symlink(folder / "link"));
  CHECK(folder.read("target") == "new");
}

TEST_CASE("a bad path is the user's fault, and a full disk the machine's") {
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

}  // namespace
}  // namespace tutti::test
