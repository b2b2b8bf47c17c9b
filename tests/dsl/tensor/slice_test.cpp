#include <tutti/tests/support/plain_tensor.h>
#include <tutti/tests/support/schedules.h>

namespace tutti::test {
namespace {

TEST_CASE("a slice has Python's shape, and reads back from its text") {
  CHECK(Slice({8, 6}, "...,:4").shape() == Sizes{8, 4});
  CHECK(Slice({8, 6}, "[1:-1:2, 3]").shape() == Sizes{3});
  CHECK(Slice({8, 6}, "None,5:2,None,::-4,None").shape() == Sizes{1, 0, 1, 2, 1});
  CHECK(to_string(Slice({8, 6}, "None,-1,::-4,None")) == "7,None,5:0:-4,None");
  CHECK(Slice({8, 6}, "-100:100").keeps_all());
  CHECK(Slice({8}, "::9223372036854775807").shape() == Sizes{1});
  for (int trial = 0; trial < trials(1000); ++trial) {
    Random random(trial);
    const auto [reshard, taken] = random_reshard(random, 2);
    const Slice& slice = reshard.slice();
    CHECK(count_elements(slice.shape()) == std::ssize(taken));
    CHECK(Slice(slice.source_shape(), to_string(slice)) == slice);
  }
}

TEST_CASE("a faulty slice gets an error that names the fault") {
  const auto refusal = [](const char* text) {
    return error_of<UsageError>([&] { Slice({8, 6}, text).shape(); });
  };
  CHECK(refusal("::0") == "error: slice '::0': a step cannot be 0");
  CHECK(refusal(":,6") == Containing("index 6 is out of range for dimension 1, whose size is 6"));
  CHECK(refusal("-9") == Containing("index -9 is out of range"));
  CHECK(refusal(":,:,:") == Containing("it indexes 3 dimensions, but shape 8x6 has 2"));
  CHECK(refusal("...,0,...") == Containing("it can have only one '...'"));
  CHECK(refusal("1:n") == Containing("'n' stands where the end should be"));
  CHECK(refusal("") == Containing("it ends where an index or a range should be"));
}

TEST_CASE("a reshape takes one -1, and 0 for the size that was there") {
  CHECK(resolve_reshape({6, 4}, {0, -1, 2}) == Sizes{6, 2, 2});
  CHECK(resolve_reshape({1, 1}, {}).empty());
  CHECK(resolve_reshape({4, 0}, {0, 7}) == Sizes{0, 7});
  CHECK(resolve_reshape({4, 0}, {-1, 7}) == Sizes{0, 7});
  const auto refusal = [](const Sizes& shape, const Sizes& wanted) {
    return error_of<UsageError>([&] { resolve_reshape(shape, wanted); });
  };
  CHECK(refusal({6, 4}, {-1, -1}) == "error: cannot reshape 6x4 to -1x-1: only one size can be -1");
  CHECK(refusal({6, 4}, {5, 5}) == Containing("it has 24 elements, not 25"));
  CHECK(refusal({6, 4}, {5, -1}) == Containing("24 elements do not divide by 5"));
  CHECK(refusal({6, 4}, {-2, -12}) == Containing("-2 is a negative size"));
  CHECK(refusal({24}, {24, 0}) == Containing("0 stands for the size of dimension 1"));
  CHECK(refusal({4, 0}, {0, -1}) == Containing("-1 could be anything"));
  CHECK(refusal({4}, {1LL << 40, 1LL << 40, -1}) == Containing("overflows"));
}

TEST_CASE("a reshard has one operation, and reshapes only when asked to") {
  const auto refusal = [](const char* from, const char* to) {
    return error_of<UsageError>([&] { Reshard(layout_of(from), layout_of(to)).op(); });
  };
  CHECK(refusal("4|2|P", "4|2|P(max)") == Containing("P(sum) to P(max) mixes operations"));
  CHECK(refusal("4x6|2|R", "6x4|2|R") == Containing("cannot turn shape 4x6 into 6x4"));
}

}  // namespace
}  // namespace tutti::test
