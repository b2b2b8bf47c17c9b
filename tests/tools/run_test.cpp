// Tests `tutti run`, `tutti bench`, the soak test and first_call.
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/tools/command.h>
#include <tutti/tests/tools/npy_file.h>

#include <nlohmann/json.hpp>

#include <cstring>

namespace tutti::test {
namespace {

TEST_CASE("run checks seeded data") {
  const Shell shell;
  shell.tutti({"compile", "allreduce_ndv2", "--instances", "3", "-o", "x.xml"});
  const CommandResult result =
      shell.tutti({"run", "x.xml", "--count", "10007", "--dtype", "BF16", "--op", "avg"});
  CHECK(result.status == 0);
  CHECK(result.out.starts_with("allreduce on 8 ranks (cpu), 10007 x bf16, avg: "));
  CHECK(result.out.ends_with(" us, every element is right\n"));
  const auto report =
      nlohmann::json::parse(shell.tutti({"run", "x.xml", "--count", "0", "--json"}).out);
  CHECK(report.at("ok") == true);
  CHECK(report.at("count") == 0);
  CHECK(shell.tutti({"run", "x.xml", "--count", "1000T"}).status == 3);
}

TEST_CASE("run takes 8-bit floats from files, and can accumulate them in f32") {
  const Shell shell;
  shell.tutti({"compile", "allreduce_oneshot", "--topology", "full:2", "-o", "x.xml"});
  const std::string header = npy_header({.type = DataType::f8e5m2, .shape = {1}});
  // 0x7b is the largest finite f8e5m2, and 0x7c is its infinity.
  for (const char* file : {"in/rank0.npy", "in/rank1.npy"}) shell.write(file, header + char{0x7b});
  std::vector<std::string> arguments{"run",      "x.xml", "--input", "in",
                                     "--output", "out",   "--op",    "avg"};
  CHECK(shell.tutti(arguments).err == Containing("pass --dtype f8e4m3 or --dtype f8e5m2"));
  arguments.insert(arguments.end(), {"--dtype", "f8e5m2"});
  CHECK(shell.tutti(arguments).status == 0);
  CHECK(shell.read("out/rank0.npy") == header + char{0x7c});
  arguments.emplace_back("--accumulate-in-f32");
  CHECK(shell.tutti(arguments).status == 0);
  CHECK(shell.read("out/rank0.npy") == header + char{0x7b});
}

TEST_CASE("run rejects a reduction that the data type does not have") {
  const Shell shell;
  shell.tutti({"compile", "allreduce_ring", "--topology", "full:2", "-o", "x.xml"});
  CHECK(shell.tutti({"run", "x.xml", "--dtype", "bool", "--op", "bxor"}).status == 0);
  const CommandResult result = shell.tutti({"run", "x.xml", "--dtype", "c64", "--op", "bxor"});
  CHECK(result.status == 2);
  CHECK(result.err == Containing("cannot reduce c64 with bxor"));
}

TEST_CASE("run reads and writes a file for each rank that has a buffer") {
  const Shell shell;
  shell.write("gather.xml", sketch_xml("gather ngpus=2 nchunksperloop=2\ngpu\ntb send=1\ns "
                                       "i0\ngpu\ntb recv=0\nr o0\ncpy i0 o1"));
  shell.write("in/rank0.npy", npy({1, 2}, {1, 2}));
  shell.write("in/rank1.npy", npy({3, 4}, {1, 2}));
  CHECK(shell.tutti({"run", "gather.xml", "--input", "in", "--output", "out/deep"}).status == 0);
  CHECK(shell.list("out/deep") == "rank1.npy ");
  CHECK(shell.read("out/deep/rank1.npy") == npy({1, 2, 3, 4}, {2, 2}));

  shell.tutti(
      {"compile", "broadcast_tree", "root=1", "--topology", "full:3", "-o", "broadcast.xml"});
  CHECK(shell.tutti({"run", "broadcast.xml", "--input", "out/deep", "--output", "all"}).status ==
        0);
  CHECK(shell.read("all/rank2.npy") == npy({1, 2, 3, 4}, {2, 2}));
}

TEST_CASE("run rejects input files that are inconsistent with each other or the flags") {
  const Shell shell;
  shell.tutti({"compile", "allreduce_ring", "--topology", "full:2", "-o", "x.xml"});
  const auto rejection = [&](const std::vector<std::string>& flags = {}) {
    std::vector<std::string> arguments{"run", "x.xml", "--input", "in"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    const CommandResult result = shell.tutti(arguments);
    CHECK(result.status == 2);
    return result.err;
  };
  shell.write("in/rank0.npy", npy({1, 2}, {2}));
  CHECK(rejection() == "in/rank1.npy: error: cannot read: No such file or directory\n");
  shell.write("in/rank1.npy", npy({1, 2, 3}, {3}));
  CHECK(rejection() ==
        "in/rank1.npy: error: it has 3 elements, but needs 2 to match in/rank0.npy\n");
  shell.write("in/rank1.npy", npy({1, 2}, {2}, DataType::u32));
  CHECK(rejection() == "in/rank1.npy: error: its type is u32, but that of in/rank0.npy is i32\n");
  shell.write("in/rank1.npy", npy({1, 2}, {2}));
  CHECK(rejection({"--dtype", "f32"}) == "error: --dtype is f32, but in/rank0.npy holds i32\n");
  CHECK(rejection({"--count", "3"}) == "error: --count is 3, but the files hold 2 elements\n");
  CHECK(rejection({"--output", "x.xml/out"}) ==
        Containing("x.xml/out: error: cannot create the folder"));
}

TEST_CASE("run rejects a schedule that fails verification") {
  const Shell shell;
  shell.write("x.xml", sketch_xml("allreduce ngpus=1 nchunksperloop=1\ngpu"));
  const CommandResult result = shell.tutti({"run", "x.xml", "--output", "out"});
  CHECK(result.status == 1);
  CHECK(result.err == Containing("x.xml:2: error: "));
  CHECK(shell.list() == "x.xml ");
}

TEST_CASE("the cuda backend runs, or exits 3 with a plain message") {
  const Shell shell;
  shell.tutti({"compile", "allreduce_ndv2", "-o", "x.xml"});
  const CommandResult result = shell.tutti({"run", "x.xml", "--backend", "cuda"});
  if (result.status == 3)
    CHECK(result.err.starts_with("error: there is no GPU to run on"));
  else
    CHECK(result.out.ends_with("every element is right\n"));
}

TEST_CASE("a short soak test finds no wrong result") {
  const CommandResult result = Shell().script("soak 2000");
  CHECK(result.status == 0);
  CHECK(result.out == Containing("2000 calls right"));
}

TEST_CASE("first_call reports on the program that the communicator chooses") {
  const CommandResult result = Shell().script("first_call 3 8 64K");
  CHECK(result.status == 0);
  CHECK(result.out == Containing("allreduce_oneshot of 8 bytes on 3 ranks"));
  CHECK(result.out == Containing("allreduce_allpairs of 64 KiB on 3 ranks"));
}

TEST_CASE("bench has a program for every standard collective") {
  for (const std::string_view collective :
       std::span(collective_kind_names).first(collective_kind_names.size() - 1))
    CHECK(Shell()
              .tutti({"bench", std::string(collective), "--topology", "ring:2", "-e", "8"})
              .status == 0);
}

TEST_CASE("bench has a row for each size") {
  const Shell shell;
  const auto rows = nlohmann::json::parse(shell
                                              .tutti({"bench", "allreduce", "--topology", "full:4",
                                                      "-b", "1K", "-e", "16K", "-f", "4", "--json"})
                                              .out)
                        .at("rows");
  REQUIRE(rows.size() == 3);
  for (int bytes = 1024; const auto& row : rows) {
    CHECK(row.at("bytes") == bytes);
    CHECK(row.at("wrong") == 0);
    CHECK(row.at("algbw").get<double>() ==
          doctest::Approx(bytes / row.at("time_us").get<double>() / 1e3));
    CHECK(row.at("busbw").get<double>() == doctest::Approx(1.5 * row.at("algbw").get<double>()));
    bytes *= 4;
  }
  shell.tutti({"compile", "broadcast_tree", "--topology", "full:2", "-o", "x.xml"});
  CHECK(shell.tutti({"bench", "x.xml", "-e", "8"}).out == Containing("#wrong\n"));
}

TEST_CASE("bench times sendrecv and alltoallv") {
  for (const std::string subject : {"sendrecv", "alltoallv"}) {
    const CommandResult result =
        Shell().tutti({"bench", subject, "--topology", "full:3", "-b", "3M", "-e", "3M", "--json"});
    REQUIRE_MESSAGE(result.status == 0, result.err);
    const auto report = nlohmann::json::parse(result.out);
    const auto& row = report.at("rows").at(0);
    const bool is_sendrecv = subject == "sendrecv";
    CHECK(report.at("collective") == subject);
    CHECK(row.at("bytes") == 3 << 20);
    CHECK(row.at("part_count") == (is_sendrecv ? 3 << 18 : 1 << 18));
    CHECK(row.at("wrong") == 0);
    CHECK(row.at("busbw").get<double>() / row.at("algbw").get<double>() ==
          doctest::Approx(is_sendrecv ? 1 : 2.0 / 3));
  }
}

TEST_CASE("bench rejects the flags that sendrecv and alltoallv cannot use") {
  const auto rejection = [](const std::string& arguments) {
    const CommandResult result = Shell().script("tutti bench " + arguments);
    CHECK(result.status == 2);
    return result.out;
  };
  CHECK(rejection("sendrecv --in-place true") == Containing("sendrecv cannot run in place"));
  CHECK(rejection("sendrecv --op max") == Containing("takes no --op"));
  CHECK(rejection("alltoallv --accumulate-in-f32") == Containing("takes no --accumulate-in-f32"));
  CHECK(rejection("alltoallv --topology ring:4") == Containing("one fully connected node"));
  CHECK(rejection("alltoallv --nodes 2") == Containing("one fully connected node"));
  CHECK(rejection("sendrcv") == Containing("did you mean 'sendrecv'"));
}

}  // namespace
}  // namespace tutti::test
