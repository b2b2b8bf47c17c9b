// Tests tensor slices, reshapes and the validation of a Reshard.
#include <tutti/tests/support/reference_tensor.h>
#include <tutti/tests/support/schedules.h>

namespace tutti::test {
namespace {

TEST_CASE("a slice has the same shape as in Python, and round-trips through its text") {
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

TEST_CASE("an invalid slice is rejected with a specific error") {
  const auto usage_error = [](const char* text) {
    return error_of<UsageError>([&] { Slice({8, 6}, text).shape(); });
  };
  CHECK(usage_error("::0") == "error: slice '::0': a step cannot be 0");
  CHECK(usage_error(":,6") ==
        Containing("index 6 is out of range for dimension 1, whose size is 6"));
  CHECK(usage_error("-9") == Containing("index -9 is out of range"));
  CHECK(usage_error(":,:,:") == Containing("it indexes 3 dimensions, but shape 8x6 has 2"));
  CHECK(usage_error("...,0,...") == Containing("it can have only one '...'"));
  CHECK(usage_error("1:n") == Containing("expected the end, but found 'n'"));
  CHECK(usage_error("") == Containing("expected an index or a range, but the text ends"));
}

TEST_CASE("a reshape infers one size of -1, and copies the source size for 0") {
  CHECK(resolve_reshape({6, 4}, {0, -1, 2}) == Sizes{6, 2, 2});
  CHECK(resolve_reshape({1, 1}, {}).empty());
  CHECK(resolve_reshape({4, 0}, {0, 7}) == Sizes{0, 7});
  CHECK(resolve_reshape({4, 0}, {-1, 7}) == Sizes{0, 7});
  const auto usage_error = [](const Sizes& shape, const Sizes& requested) {
    return error_of<UsageError>([&] { resolve_reshape(shape, requested); });
  };
  CHECK(usage_error({6, 4}, {-1, -1}) ==
        "error: cannot reshape 6x4 to -1x-1: only one size can be -1");
  CHECK(usage_error({6, 4}, {5, 5}) == Containing("it has 24 elements, not 25"));
  CHECK(usage_error({6, 4}, {5, -1}) == Containing("24 elements cannot be divided by 5"));
  CHECK(usage_error({6, 4}, {-2, -12}) == Containing("-2 is a negative size"));
  CHECK(usage_error({24}, {24, 0}) == Containing("0 stands for the size of dimension 1"));
  CHECK(usage_error({4, 0}, {0, -1}) == Containing("-1 could be anything"));
  CHECK(usage_error({4}, {1LL << 40, 1LL << 40, -1}) == Containing("overflows"));
}

TEST_CASE("a reshard rejects mixed Partial operations and an implicit reshape") {
  const auto usage_error = [](const char* from, const char* to) {
    return error_of<UsageError>([&] { Reshard(layout_of(from), layout_of(to)).op(); });
  };
  CHECK(usage_error("4|2|P", "4|2|P(max)") == Containing("P(sum) to P(max) mixes operations"));
  CHECK(usage_error("4x6|2|R", "6x4|2|R") == Containing("cannot turn shape 4x6 into 6x4"));
}

}  // namespace
}  // namespace tutti::test
