// Tests what `tutti reshard-checkpoint` writes.
#include <tutti/tests/support/reference_tensor.h>
#include <tutti/tests/tools/checkpoint/safetensors_file.h>

#include <fmt/core.h>

namespace tutti::test {
namespace {

std::string random_bytes(Random& random, std::int64_t count) {
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.bits());
  return bytes;
}

/// Returns a layout with no Partial placement.
Layout random_stored_layout(Random& random, const Sizes& shape, const Mesh& mesh) {
  for (;;)
    if (Layout layout = random_layout(random, shape, mesh, Op::sum); !layout.op()) return layout;
}

/// Converts `input` to `folder`, and compares each shard with the elements that it should have.
void check_sharding(const Shell& shell, const std::string& input, const std::string& folder,
                    const std::vector<NamedTensor>& tensors, const std::vector<Layout>& layouts) {
  std::string arguments =
      fmt::format("{} -o {} --mesh '{}'", input, folder, to_string(layouts[0].mesh()));
  for (std::size_t i = 0; i < tensors.size(); ++i)
    arguments +=
        fmt::format(" --rule '{}={}'", tensors[i].name, to_string(layouts[i].placements()));
  INFO(arguments);
  converted(shell, arguments);
  for (const int rank : layouts[0].mesh().ranks()) {
    const std::string file = shell.read(rank_file(folder, rank));
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const std::string& whole = tensors[i].bytes;
      const std::int64_t width =
          std::ssize(whole) / std::max<std::int64_t>(layouts[i].elements(), 1);
      std::string expected;
      for (const std::int64_t index : reference_local_indices(layouts[i], rank))
        expected.append(whole, index * width, width);
      const NamedTensor shard = tensor_in(file, tensors[i].name);
      CHECK(shard.shape == layouts[i].local_shape(rank));
      CHECK_MESSAGE((shard.bytes == expected), tensors[i].name, " on rank ", rank);
    }
  }
}

TEST_CASE("random checkpoints get the right shards, and convert back to the same file") {
  const std::vector<std::string> meshes{"1", "3", "4", "2x2", "2x3", "2x1x2", "[[4,1],[0,6]]"};
  for (int seed = 0; seed < trials(8); ++seed) {
    INFO("seed ", seed);
    Random random(seed);
    std::vector<NamedTensor> tensors;
    for (const auto& [type, width] : {std::pair{"I64", 8}, {"F32", 4}, {"BF16", 2}, {"BOOL", 1}})
      for (int i = 0; i < 3; ++i) {
        Sizes shape(random.below(5));
        for (std::int64_t& size : shape) size = random.one_in(20) ? 0 : random.between(1, 9);
        tensors.push_back({fmt::format("{}.{}", type, i), type, shape,
                           random_bytes(random, width * count_elements(shape))});
      }
    const Shell shell;
    const std::array metadata{"", "{}", R"({"z":"a\n\"é","format":"pt"})"};
    shell.write("in.safetensors", safetensors_file(tensors, metadata[seed % 3]));
    for (const auto& [input, output] : {std::pair{"in.safetensors", "a"}, {"a", "b"}}) {
      const Mesh mesh = Mesh::parse(meshes[random.below(static_cast<int>(meshes.size()))]);
      std::vector<Layout> layouts;
      for (const NamedTensor& tensor : tensors)
        layouts.push_back(random_stored_layout(random, tensor.shape, mesh));
      check_sharding(shell, input, output, tensors, layouts);
    }
    converted(shell, "b -o out.safetensors");
    CHECK((shell.read("out.safetensors") == shell.read("in.safetensors")));
  }
}

TEST_CASE("a checkpoint's tensors are right when they are copied in several windows") {
  Random random(1);
  // The rows of the second tensor are longer than a window.
  const std::vector<NamedTensor> tensors{
      {"a", "I64", {301, 499}, random_bytes(random, 8 * 301 * 499)},
      {"b", "I64", {2, 1, 70001}, random_bytes(random, 8 * 2 * 70001)}};
  const Shell shell;
  shell.write("in.safetensors", safetensors_file(tensors));
  check_sharding(shell, "in.safetensors", "a", tensors,
                 {Layout::parse("301x499", "2x2", "SS(0,3),S(1)"),
                  Layout::parse("2x1x70001", "2x2", "S(0),SS(2,5)")});
  check_sharding(
      shell, "a", "b", tensors,
      {Layout::parse("301x499", "2", "SS(1,7)"), Layout::parse("2x1x70001", "2", "S(2)")});
}

TEST_CASE("a checkpoint's types of 4 and 6 bits are cut between bytes") {
  const Shell shell;
  Random random(2);
  const std::string large = random_bytes(random, 200'004 * 3 / 2);
  shell.write("in.safetensors", safetensors_file({{"six", "F6_E2M3", {2, 8}, "abcdefghijkl"},
                                                  {"odd", "F4", {200'004, 3}, large},
                                                  {"pairs", "F4", {2, 4}, "ABCD"}}));
  converted(shell, "in.safetensors -o a --mesh 2 --rule 'odd=S(0)' --rule '*=S(1)'");
  const std::string second = shell.read(rank_file("a", 1));
  CHECK(tensor_in(second, "six").bytes == "defjkl");
  CHECK(tensor_in(second, "pairs").bytes == "BD");
  CHECK((tensor_in(second, "odd").bytes == large.substr(large.size() / 2)));
  converted(shell, "a -o out.safetensors");
  CHECK((shell.read("out.safetensors") == shell.read("in.safetensors")));
  CHECK(reshard_checkpoint(shell, "a -o b --mesh 4 --rule 'six=S(1)' --rule '*=R'").out ==
        Containing("tensor 'six': 2x8 on mesh 4 as S(1) has a shard that ends inside a byte, at "
                   "index 2 of dimension 1"));
}

TEST_CASE("an indexed checkpoint converts back to the same files, or to files of another size") {
  const Shell shell;
  shell.write("in/x.safetensors",
              safetensors_file({{"l.10", "U8", {4}, "abcd"}}, R"({"k":"1","format":"pt"})"));
  shell.write("in/y.safetensors",
              safetensors_file({{"l.1", "U8", {2}, "ef"}, {"l.2", "U8", {2}, "gh"}},
                               R"({"format":"pt","k":"2"})"));
  shell.write("in/m.safetensors.index.json", R"({"metadata": {"total_parameters": 8}, "weight_map":
      {"l.10": "x.safetensors", "l.1": "y.safetensors", "l.2": "y.safetensors"}})");
  CHECK(converted(shell, "in -o a --mesh 2 --rule '*=S(0)'") ==
        Containing("warning: the files have different metadata for 'k'"));
  converted(shell, "a -o back");
  CHECK(shell.script("diff -r -x .tutti-files in back").out == "");

  converted(shell, "in/m.safetensors.index.json -o cut --max-shard-size 5");
  CHECK(nlohmann::json::parse(shell.read("cut/model.safetensors.index.json")) ==
        nlohmann::json::parse(R"({"metadata": {"total_parameters": 8, "total_size": 8},
            "weight_map": {"l.1": "model-00001-of-00002.safetensors",
                           "l.2": "model-00001-of-00002.safetensors",
                           "l.10": "model-00002-of-00002.safetensors"}})"));
  const std::string second = shell.read("cut/model-00002-of-00002.safetensors");
  CHECK(tensor_in(second, "l.10").bytes == "abcd");
  CHECK(header_of(second).at("__metadata__").at("k") == "1");
}

TEST_CASE("another tool's rank files are read by rules, with few descriptors") {
  const Shell shell;
  for (int rank = 0; rank < 40; ++rank)
    shell.write(fmt::format("in/part{}.safetensors", rank),
                safetensors_file({{"n", "U8", {1}, rank == 11 ? "y" : "x"},
                                  {"w", "U8", {2, 1}, {char('0' + rank), char('A' + rank)}}}));
  const std::string arguments =
      "in -o out --from-mesh 40 --from-rule 'w=S(-1)' --from-rule n=R --mesh 2x20 --rule "
      "'w=S(0),R' --rule n=R,R";
  CHECK(reshard_checkpoint(shell, arguments).out ==
        Containing("in/part11.safetensors: error: 'n' differs from its replica in "
                   "in/part0.safetensors, although it is 1 on mesh 40 as R"));
  const CommandResult result =
      shell.script("ulimit -n 24; tutti reshard-checkpoint --assume-equal-replicas " + arguments);
  REQUIRE_MESSAGE(result.status == 0, result.out);
  const std::string last = shell.read(rank_file("out", 39));
  CHECK(tensor_in(last, "n").bytes == "x");
  CHECK(tensor_in(last, "w").bytes == "ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`abcdefgh");

  CHECK(reshard_checkpoint(shell, "in --dry-run").out == Containing("--from-mesh"));
  CHECK(reshard_checkpoint(shell, "in --dry-run --from-mesh 41 --from-rule '*=R'").out ==
        Containing("the input has 40 safetensors files, but its mesh 41 has 41 ranks"));
}

TEST_CASE("a checkpoint's chunks need not form a grid, but must not overlap") {
  const Shell shell;
  const auto write_chunk = [&](int number, const std::string& start, const Sizes& shape,
                               const std::string& bytes) {
    const std::string offsets = fmt::format(R"({{"w":{{"saved_offsets":{}}}}})", start);
    shell.write(fmt::format("in/shard-0000{}-model.safetensors", number),
                safetensors_file({{"w", "U8", shape, bytes}},
                                 nlohmann::json{{"DCP_SHARDING_INFO", offsets}}.dump()));
  };
  write_chunk(1, "[0,0]", {2, 4}, "abcdefgh");
  write_chunk(2, "[2,0]", {1, 1}, "i");
  write_chunk(3, "[2,1]", {1, 3}, "jkl");
  converted(shell, "in -o out.safetensors");
  CHECK(shell.read("out.safetensors") == safetensors_file({{"w", "U8", {3, 4}, "abcdefghijkl"}}));
  CHECK(reshard_checkpoint(shell, "in/shard-00001-model.safetensors --dry-run").out ==
        Containing("the file has only one rank's shards"));
  write_chunk(4, "[1,2]", {1, 1}, "g");
  CHECK(reshard_checkpoint(shell, "in --dry-run").out ==
        Containing("tensor 'w' has two chunks with the element [1, 2]"));
}

TEST_CASE("the first rule that matches a checkpoint's tensor places it") {
  const Shell shell;
  shell.write("in.safetensors",
              safetensors_file({{"a.bias", "U8", {2}, "ab"}, {"a.w", "U8", {2, 2}, "cdef"}}));
  shell.write("rules.json", "{\n\"*.w\": \"S(0)\",\n\"b.*\": \"R\",\n\"a.*\": \"R\"}");
  CHECK(converted(shell,
                  "--rule '?.w=Shard(dim=1)' in.safetensors -o a --mesh 2 --rules rules.json") ==
        "rules.json:2: warning: rule '*.w' for the output matches only tensors that earlier rules "
        "match\nrules.json:3: warning: rule 'b.*' for the output matches no tensor\n"
        "a: 2 tensors of 6 bytes (8 with replicas), as a file for each rank\n");
  CHECK(tensor_in(shell.read(rank_file("a", 1)), "a.w").bytes == "df");

  const nlohmann::json report =
      nlohmann::json::parse(converted(shell, "a -o b --mesh 3 --rule '*=R' --dry-run --json"));
  CHECK(report.at("output_bytes") == 18);
  CHECK(report.at("ranks").at(0).at("received_bytes") == 2);
  CHECK(report.at("ranks").at(0).at("local_bytes") == 4);
  CHECK(report.at("ranks").at(2).at("received_bytes") == 6);
  CHECK(shell.list() == "a in.safetensors rules.json ");

  for (const auto& [flags, error] :
       {std::pair{"--mesh 2x2 --rule '*.w=R,R'",
                  "no rule for the output matches 1 tensor: 'a.bias'"},
        {"--mesh 2 --rule '*=S(1)'", "tensor 'a.bias': S(1): dimension 1 is out of range"},
        {"--mesh 2 --rule '*=P'", "P(sum) is partial"},
        {"--mesh 2 --rule '*=Q'", "rule '*': "},
        {"--rule '*=R'", "need --mesh"},
        {"--mesh 2 --format file", "takes no mesh"}}) {
    const CommandResult result = reshard_checkpoint(shell, std::string("a -o b ") + flags);
    CHECK(result.status == 2);
    CHECK(result.out == Containing(error));
  }
}

}  // namespace
}  // namespace tutti::test
