// Tests layouts: their index ranges, notations, errors and drawings.
#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/reference_tensor.h>
#include <tutti/tests/support/schedules.h>

#include <utility>

namespace tutti::test {
namespace {

std::string layout_error(std::string_view text) {
  return error_of<UsageError>([&] { layout_of(text); });
}

TEST_CASE("a layout's ranges match a reference that shards explicit index lists") {
  for (int trial = 0; trial < trials(1000); ++trial) {
    Random random(trial);
    const Layout layout = random_reshard(random, 12).reshard.from();
    INFO(to_string(layout));
    CHECK(layout == Layout::parse(format_sizes(layout.shape()), to_string(layout.mesh()),
                                  to_string(layout.placements())));
    for (const int rank : layout.mesh().ranks()) {
      Numbers numbers{0};
      for (int dim = 0; dim < length(layout.shape()); ++dim)
        for (const std::int64_t outer : std::exchange(numbers, {}))
          for (auto [index, stop] : layout.ranges(rank, dim))
            while (index < stop) numbers.push_back(outer * layout.shape()[dim] + index++);
      REQUIRE(numbers == reference_local_indices(layout, rank));
      CHECK(layout.local_elements(rank) == std::ssize(numbers));
    }
  }
}

TEST_CASE("the cost of a layout does not depend on its number of elements") {
  const Layout layout = layout_of("1000000007x1000000009 | 4x3 | SS(0,2),S(-1)");
  CHECK(layout.local_shape(11) == Sizes{250'000'001, 333'333'335});
  CHECK(layout.ranges(11, 0).size() == 2);
  CHECK(layout_error("1099511627776 | 2 | SS(0,1099511627776)") ==
        "error: SS(0,1099511627776) cuts dimension 0 past the limit of 1048576 ranges");
}

TEST_CASE("all notations of a layout parse to the same layout") {
  const Layout plain = layout_of("8x6 | 2x1x2x2 | S(0),R,P,SS(1,3)");
  for (const char* text :
       {"8,6 | 2,1,2,2 | s(-2), r, p(SUM), ss(-1, 3)",
        "[8, 6] | [[[[0,1],[2,3]]],[[[4,5],[6,7]]]] | S(0)R P(sum)_S(1, 3)",
        "torch.Size([8, 6]) | (2, 1, 2, 2) | (Shard(dim=0), Replicate(), Partial(sum), "
        "_StridedShard(dim=1, sf=3))",
        "(8, 6,) | 2 x 1 x 2 x 2 | [dist.Shard(0), Replicate(), Partial(reduce_op='sum'), "
        "_StridedShard(split_factor=3, dim=1),]"})
    CHECK(layout_of(text) == plain);
  CHECK(layout_of("4 | tensor([[[0, 1]]]) | placements=RRS(0)") ==
        layout_of("4 | 1x1x2 | R,R,S(0)"));
  CHECK(to_string(layout_of("[] | [5] | Partial(product)")) == "[] on mesh [5] as P(prod)");
  CHECK(to_string(layout_of("0x10 | [[0,2],[1,3]] | S(1:3,7),R")) ==
        "0x10 on mesh [[0,2],[1,3]] as S(1:3,7),R");
}

TEST_CASE("an invalid layout is rejected with a specific error") {
  for (const auto& [text, message] : std::vector<std::pair<const char*, const char*>>{
           {"4x4|2|S(2)", "S(2): dimension 2 is out of range, since shape 4x4 has 2 dimensions"},
           {"4x4|2|S(-3)", "dimension -3 is out of range"},
           {"[]|2|S(0)", "dimension 0 is out of range"},
           {"10|4|S(0:1,2,3,3)", "gives sizes that add up to 9, but dimension 0 has 10"},
           {"5|2x2|S(0),S(0:1,2)", "add up to 3, but an earlier shard of dimension 0 has 2"},
           {"10|4|S(0:5,5)", "gives 2 sizes, but its mesh dimension has 4 ranks"},
           {"1|2|S(0:2,-1)", "gives a negative size"},
           {"4|2|SS(0,0)", "a split factor is at least 1"},
           {"4|2|SS(0)", "needs a dimension and a split factor"},
           {"4|[0,1,0]|R", "the mesh names rank 0 twice"},
           {"4|[0,-1]|R", "the mesh names rank -1"},
           {"4|[[0,1],[2]]|R,R", "it is ragged: a list of 1 follows a list of 2"},
           {"4|[[0,1],2]|R,R", "expected '[', but found '2]'"},
           {"4|[]|R", "expected a rank, but found ']'"},
           {"4|2x0|R,R", "mesh 2x0 has a size below 1"},
           {"4|4294967297|R", "is past the limit of 16384 ranks"},
           {"4|2x2|S(0)", "S(0) is 1 placement, but the mesh has 2 dimensions"},
           {"4|2x2|P,P(max)", "P(sum),P(max) mixes operations"},
           {"4|2x2|P(min),P(avg)", "P(min),P(avg) mixes operations"},
           {"4|2|P(mean)", "unknown operation 'mean'"},
           {"4|2|Q", "placements 'Q': unknown placement 'Q'"},
           {"4|2|(S(0)", "expected a placement, but the text ends"},
           {"4|2|", "expected a placement, but the text ends"},
           {"4x|2|R", "shape '4x': expected a size, but the text ends"},
           {"4.5|2|R", "expected the end, but found '.5'"},
           {"4x-4|2|R", "has the negative size -4"},
           {"4294967296x4294967296|2|R", "shape 4294967296x4294967296 overflows"},
           {"0x4294967296x4294967296|2|R", "overflows"},
           {"99999999999999999999|2|R", "'99999999999999999999' overflows 64 bits"}})
    CHECK(layout_error(text) == Containing(message));
  CHECK(error_of<UsageError>([] { layout_of("[]|[5]|R").local_shape(0); }) ==
        "error: rank 0 is not in the mesh");
}

TEST_CASE("a drawing shows the ranks that hold each region") {
  CHECK(draw(layout_of("4x4|2x2|R,S(0)"), {.header = "weights", .prefix = "cuda:"}) == R"(weights
         Col 0-3
-------  --------------
Row 0-1  cuda:0, cuda:2
Row 2-3  cuda:1, cuda:3
)");
  CHECK(draw(layout_of("4|3x2|SS(0,2),P(max)")) == R"(         Ranks
-------  -----
Row 0-0  0, 1
Row 1-1  2, 3
Row 2-2  0, 1
Row 3-3  2, 3
Empty: 4, 5
Partial: the value is the max over mesh dimension 1
)");
  CHECK(draw(layout_of("2x3x12|[[3,2],[1,0]]|S(0),S(2)")) == R"([0-0, Row, Col]
         Col 0-5  Col 6-11
-------  -------  --------
Row 0-2  3        2

[1-1, Row, Col]
         Col 0-5  Col 6-11
-------  -------  --------
Row 0-2  1        0
)");
  CHECK(draw(layout_of("[]|[5]|R")) == "        Ranks\n------  -----\nScalar  5\n");
  CHECK(draw(layout_of("0x4|2|S(1)")) == "Empty: 0, 1\n");
  CHECK(error_of<UsageError>([] { draw(layout_of("4096x4096|2x2|SS(0,2048),SS(1,2048)")); }) ==
        Containing("past the limit"));
}

}  // namespace
}  // namespace tutti::test
