// Tests the reader of `nvidia-smi topo -m` output.
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/readers/readers.h>

#include <fmt/core.h>

namespace tutti::test {
namespace {

constexpr const char* sample_table =
    "\tGPU0\tGPU1\tGPU2\tNIC0\tCPU Affinity\tGPU NUMA ID\n"
    "GPU0\t X \tNV2\tSYS\tPIX\t0-19\tN/A\n"
    "GPU1\tNV2\t X \tNV1\tSYS\t0-19\tN/A\n"
    "GPU2\tSYS\tNV1\t X \tSYS\t20-39\tN/A\n"
    "NIC0\tPIX\tSYS\tSYS\t X \n"
    "\nLegend:\n\n  X    = Self\n  NV#  = Some NVLinks\n";

Topology read_table(const std::string& text, const TopologyOptions& options = {}) {
  return Topology(parse_nvidia_smi(text, "x.txt", options));
}

/// Returns a table in which every pair of GPUs has the same entry.
std::string uniform_table(int gpus, const char* entry) {
  std::string text;
  for (int gpu = 0; gpu < gpus; ++gpu) text += fmt::format(" GPU{}", gpu);
  for (int gpu = 0; gpu < gpus; ++gpu) {
    text += fmt::format("\nGPU{}", gpu);
    for (int other = 0; other < gpus; ++other)
      text += fmt::format(" {}", gpu == other ? "X" : entry);
  }
  return text;
}

double bandwidth(const Topology& topology, int from, int to) {
  return topology.link(from, to).value_or(Link()).bandwidth;
}

TEST_CASE("NVm is m links, and PCIe is added where a pair has none") {
  const Topology topology = read_table(sample_table);
  CHECK(topology.desc().switches == std::vector<std::string>{"pcie"});
  CHECK(bandwidth(topology, 0, 1) == 50);
  CHECK(bandwidth(topology, 2, 1) == 25);
  CHECK(bandwidth(topology, 0, 2) == 0);
  CHECK(bandwidth(topology, 0, 3) == 12);
  CHECK(topology.linked(0, 2));
  CHECK(read_table(uniform_table(1, "")).vertices() == 1);
}

TEST_CASE("more NVLinks than a GPU has imply an NVSwitch, unless the option overrides that") {
  CHECK(bandwidth(read_table(uniform_table(4, "NV6")), 0, 1) == 150);
  CHECK(bandwidth(read_table(uniform_table(5, "NV6")), 0, 5) == 150);
  CHECK(bandwidth(read_table(uniform_table(16, "NV6")), 0, 1) == 0);
  CHECK(bandwidth(read_table(uniform_table(2, "NV12"), {.nvswitch = true}), 0, 2) == 300);
  CHECK(bandwidth(read_table(uniform_table(5, "NV6"), {.link_bandwidth = 20, .nvswitch = false}), 0,
                  1) == 120);
  CHECK(error_of<UsageError>([] { read_table(sample_table, {.nvswitch = true}); }) ==
        Containing("every two GPUs would show the same number of NVLinks"));
}

TEST_CASE("changed whitespace, color codes and surrounding text do not affect a pasted table") {
  for (const auto& [old, with] : std::vector<std::pair<std::string, std::string>>{
           {"\t", "    "},
           {"\t", "\xc2\xa0"},
           {"\t", " | "},
           {"\n", "\r\n"},
           {"\n", "\r"},
           {"\n", "\n\n"},
           {"\n", "\n> "},
           {"\tGPU0", "GPU0"},
           {"\tGPU0", "\t\x1b[4mGPU0"},
           {"\tGPU0", "\t[4mGPU0"},
           {"\tGPU0", "\t^[[4mGPU0"},
           {"\tGPU0", "me@gpu7:~$ nvidia-smi topo -m\n\tGPU0"},
           {"\tGPU0", "me@gpu7:~$ nvidia-smi topo -m\tGPU0"},
           {"\tGPU0", "GPU1 and GPU2 are slow:\n```\nGPU Topology:\n\tGPU0"},
           {"Legend:", "GPU1 is the slow one\nLegend:"},
           {"SYS", "SOC"}}) {
    INFO(with);
    CHECK(read_table(replaced(sample_table, old, with)).links() ==
          read_table(sample_table).links());
  }
}

TEST_CASE("each error in a pasted table gives its line") {
  const std::vector<std::array<std::string, 3>> faults{
      {"GPU2\tSYS\tNV1\t X \tSYS\t20-39\tN/A\n", "",
       ":3: error: the table ends with no row for GPU2"},
      {"GPU1\tNV2\t X \tNV1\tSYS\t0-19\tN/A\n", "",
       ":3: error: the row of GPU1 should be here, not GPU2"},
      {"\t X \tNV1", "\t X\nNV1", ":3: error: the row of GPU1 ends before the column of GPU2"},
      {"\t X \tNV1", "\t X \tNV",
       ":3: error: the entry from GPU1 to GPU2 is 'NV', but must be NV1, NV2"},
      {"GPU2\tSYS\tNV1", "GPU2\tSYS\tNV4",
       ":4: error: the entry from GPU2 to GPU1 is NV4, but line 3 has NV1"},
      {"GPU1\tNV2\t X ", "GPU1\tNV2\tNV2",
       ":3: error: the entry from GPU1 to GPU1 is 'NV2', but must be X"},
      {"GPU1\tNV2", "GPU1\tOK", ":3: error: the entry from GPU1 to GPU0 is 'OK'"},
      {"\tGPU0\tGPU1\tGPU2", "", ":2: error: the table has no heading that names its GPUs"},
      {"Legend:", sample_table, ":8: error: the table is complete, but GPU0 starts another row"},
      {sample_table, "",
       ": error: this is neither a topology in JSON nor the output of nvidia-smi topo -m"}};
  for (const auto& fault : faults)
    CHECK(error_of<UsageError>([&] { read_table(replaced(sample_table, fault[0], fault[1])); }) ==
          Containing("x.txt" + fault[2]));
}

}  // namespace
}  // namespace tutti::test
