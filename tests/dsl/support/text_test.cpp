// Tests the parsing and formatting of sizes, and the suggestions for unknown names.
#include <tutti/dsl/support/text.h>
#include <tutti/tests/support/testing.h>

#include <array>

namespace tutti::test {
namespace {

TEST_CASE("sizes take suffixes, all powers of 1024") {
  CHECK(parse_size("x", "8") == 8);
  CHECK(parse_size("x", "64K") == 65'536);
  CHECK(parse_size("x", "1MiB") == 1 << 20);
  CHECK(parse_size("x", " 1.5 gb") == 3 << 29);
  for (const char* text : {"", "K", "-1", "1.5", "1X", "nan", "1KK"})
    CHECK(error_of<UsageError>([&] { parse_size("--size", text); }) == Containing("is not a size"));
  CHECK(error_of<UsageError>([] { parse_size("--size", "99999999T"); }) ==
        "error: --size: '99999999T' is too large");
  CHECK(format_size(8 << 20) == "8 MiB");
  CHECK(format_size(1025) == "1025 bytes");
}

TEST_CASE("an unknown name suggests the closest name, or else lists all names") {
  constexpr std::array<std::string_view, 3> names{"allreduce", "allgather", "scatter"};
  CHECK(parse_choice("collective", names, "AllGather") == 1);
  CHECK(suggest(names, "alreduse") == "did you mean 'allreduce'?");
  CHECK(suggest(names, "zip") == "choose from allreduce, allgather, scatter");
}

}  // namespace
}  // namespace tutti::test
