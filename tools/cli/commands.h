// One function a command. Each takes its arguments as they were typed, and returns the exit status
// or throws.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tutti::cli {

enum class Status : std::uint8_t {
  fine = 0,
  wrong = 1,        ///< The program, the schedule or the result.
  usage = 2,        ///< Or unreadable input.
  environment = 3,  ///< No GPU, a lost peer, a time-out, a full disk.
  bug = 70,
};

using Flag = std::optional<std::string>;

struct ListArguments {
  bool json = false;
};

/// What the commands that take a topology share.
struct TopologyArguments {
  std::string name = "full:8";
  Flag nodes{};
  Flag network_bandwidth{};
  Flag link_bandwidth{};
  Flag nvswitch{};

  bool operator==(const TopologyArguments&) const = default;
};

struct TopologyCommandArguments {
  TopologyArguments topology;
  Flag root;
  bool json = false;
};

/// What the commands that make a schedule share.
struct OutputArguments {
  Flag file;
  Flag target;
  Flag instances;
  Flag protocol;
  Flag min_bytes;
  Flag max_bytes;
};

struct CompileArguments {
  std::string program;
  std::vector<std::string> settings;
  Flag entry;
  TopologyArguments topology;
  OutputArguments output;
  Flag dump_folder;
};

struct LayoutArguments {
  std::string shape;
  std::string mesh;
  std::string placements;
  bool json = false;
};

struct ReshardArguments {
  LayoutArguments from;
  Flag to;
  Flag to_mesh;
  Flag slice;
  Flag reshape;
  TopologyArguments topology{.name = ""};
  OutputArguments output;
};

struct VerifyArguments {
  std::vector<std::string> files;
  Flag target;
  Flag collective;
  Flag root;
  bool json = false;
};

struct ExplainArguments {
  std::string file;
  std::string access = "direct";
  Flag in_place;
  Flag rank;
  bool json = false;
};

/// What `run` and `bench` share.
struct RuntimeArguments {
  Flag backend;
  Flag gpus;
  Flag type;
  Flag op;
  Flag in_place;
  Flag timeout;
  bool json = false;
};

struct RunArguments {
  std::string file;
  RuntimeArguments runtime;
  Flag count;
  Flag input_folder;
  Flag output_folder;
};

struct BenchArguments {
  std::string subject;
  RuntimeArguments runtime;
  TopologyArguments topology{.name = ""};
  Flag against;
  bool ordinary_buffers = false;
  std::string min_bytes = "8";
  std::string max_bytes = "128M";
  std::string factor = "2";
};

/// What the commands that ask the simulator share.
struct ModelArguments {
  TopologyArguments topology{};
  Flag block_bandwidth{};
};

struct SimulateArguments {
  std::string file;
  ModelArguments model{.topology = {.name = ""}};
  std::string bytes;
  Flag target;
  Flag trace;
  bool json = false;
};

/// What `synthesize` and `tune` share.
struct GoalArguments {
  std::string collective;
  std::vector<std::string> settings;
  ModelArguments model;
  OutputArguments output;
  bool json = false;
};

struct SynthesizeArguments {
  GoalArguments goal;
  Flag bytes;
};

struct ViewArguments {
  std::string file;
  ModelArguments model{.topology = {.name = ""}};
  Flag bytes;
  Flag target;
  std::string page;
};

Status list_command(const ListArguments& arguments);
Status topology_command(const TopologyCommandArguments& arguments);
Status compile_command(const CompileArguments& arguments);
Status layout_command(const LayoutArguments& arguments);
Status reshard_command(const ReshardArguments& arguments);
Status verify_command(const VerifyArguments& arguments);
Status explain_command(const ExplainArguments& arguments);
Status run_command(const RunArguments& arguments);
Status bench_command(const BenchArguments& arguments);
Status simulate_command(const SimulateArguments& arguments);
Status synthesize_command(const SynthesizeArguments& arguments);
Status tune_command(const GoalArguments& arguments);
Status view_command(const ViewArguments& arguments);

}  // namespace tutti::cli
