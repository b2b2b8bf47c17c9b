// The command line's grammar.
#include <tutti/dsl/error.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/commands.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/examples.h>

#include <CLI/CLI.hpp>

#include <csignal>
#include <functional>
#include <memory>

namespace tutti::cli {
namespace {

constexpr const char* topology_help =
    "full:N, ring:N, line:N, star:N, switch:N, torus:AxB, ndv2, dgx2, ndv4, ndv5, mi300x, or a "
    "file: JSON, or the output of nvidia-smi topo -m";

/// Holds each command's arguments, and learns which command was chosen.
class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", "tutti " TUTTI_VERSION, "Print the version");
    app_.footer("`tutti COMMAND --help` has each one's flags, and examples.");
    add_list();
    add_compile();
    add_verify();
    add_explain();
    add_run();
    add_bench();
    add_topology();
    add_layout();
    add_reshard();
    add_simulate();
    add_synthesize();
    add_tune();
    add_view();
  }

  Status run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::CallForVersion&) {
      print_result(app_.version() + "\n");
      return Status::fine;
    } catch (const CLI::Success&) {
      print_result(app_.help());
      return Status::fine;
    } catch (const CLI::ParseError& error) {
      refuse_leftovers();
      throw UsageError(error.what(), "see " + invocation() + " --help");
    }
    if (chosen_) return chosen_();
    print_message(app_.help());
    return Status::usage;
  }

 private:
  template <class Arguments>
  std::pair<CLI::App&, Arguments&> add(const char* name, const char* summary,
                                       Status (*command)(const Arguments&)) {
    const auto arguments = std::make_shared<Arguments>();
    CLI::App* app = app_.add_subcommand(name, summary)->ignore_case();
    app->footer(examples_of(name));
    app->callback([=, this] { chosen_ = [=] { return command(*arguments); }; });
    return {*app, *arguments};
  }

  static void option(CLI::App& app, const char* names, const char* value, std::string& text,
                     const char* help) {
    app.add_option(names, text, help)->type_name(value)->capture_default_str();
  }

  static void option(CLI::App& app, const char* names, const char* value, Flag& flag,
                     const char* help) {
    app.add_option_function<std::string>(
           names, [&flag](const std::string& text) { flag = text; }, help)
        ->type_name(value);
  }

  static void add_runtime(CLI::App& app, RuntimeArguments& arguments) {
    option(app, "--backend", "NAME", arguments.backend,
           "cpu, cuda, mpi or nccl; cpu by default, unless another flag needs GPUs");
    option(app, "--gpus", "LIST", arguments.gpus,
           "Those that the ranks are spread over, as 0,1; all by default");
    option(app, "--dtype", "TYPE", arguments.type,
           "f16, bf16, f32 (the default), f64, i8, u8, i32, u32, i64 or u64");
    option(app, "--op", "OP", arguments.op, "sum (the default), prod, min, max or avg");
    option(app, "--in-place", "BOOL", arguments.in_place,
           "For a schedule that allows both; true by default");
    option(app, "--timeout", "SECONDS", arguments.timeout,
           "How long a rank may wait with no progress; 60 by default");
    app.add_flag("--json", arguments.json, "Print one JSON object");
  }

  static void add_machine(CLI::App& app, TopologyArguments& arguments) {
    option(app, "--nodes", "M", arguments.nodes, "Join M such machines by their network cards");
    option(app, "--network-bandwidth", "GB/S", arguments.network_bandwidth,
           "Of each of those cards");
    option(app, "--link-bandwidth", "GB/S", arguments.link_bandwidth,
           "For nvidia-smi's table: of one NVLink; 25 by default");
    option(app, "--nvswitch", "BOOL", arguments.nvswitch,
           "For nvidia-smi's table: whether the NVLinks go to a switch");
  }

  static void add_output(CLI::App& app, OutputArguments& arguments, const char* file_help) {
    option(app, "-o,--output", "FILE", arguments.file, file_help);
    option(app, "--target", "NAME", arguments.target,
           "Fit it to msccl, azure or rccl; tutti, the default, has no limits");
    option(app, "--instances", "K", arguments.instances,
           "Copies that run side by side, each on 1/K of every chunk");
    option(app, "--protocol", "NAME", arguments.protocol, "Simple (the default), LL or LL128");
    option(app, "--min-bytes", "SIZE", arguments.min_bytes,
           "The least size to select it for; 0 by default");
    option(app, "--max-bytes", "SIZE", arguments.max_bytes, "The largest; 1G by default");
  }

  static void add_tensor(CLI::App& app, LayoutArguments& arguments, const char* placements) {
    app.add_option("--shape", arguments.shape, "Of the whole tensor: 8x2048, or [] for a scalar")
        ->type_name("SIZES")
        ->required();
    app.add_option("--mesh", arguments.mesh, "2x4, or the ranks as a nested list: [[0,2],[1,3]]")
        ->type_name("MESH")
        ->required();
    app.add_option(placements, arguments.placements,
                   "For each mesh dimension: R, S(d), S(d:sizes), SS(d,k) or P(op)")
        ->type_name("PLACEMENTS")
        ->required();
    app.add_flag("--json", arguments.json, "Print one JSON object");
  }

  static void add_model(CLI::App& app, ModelArguments& arguments) {
    option(app, "--topology", "NAME", arguments.topology.name,
           arguments.topology.name.empty() ? "As for compile; by default full:N, with its ranks"
                                           : topology_help);
    add_machine(app, arguments.topology);
    option(app, "--block-bandwidth", "GB/S", arguments.block_bandwidth,
           "Of one thread block; 20 by default, and 37 on an H100's links");
  }

  static void add_goal(CLI::App& app, GoalArguments& arguments, const char* collectives) {
    app.add_option("collective", arguments.collective, collectives)->type_name("")->required();
    app.add_option("parameters", arguments.settings, "root=R, in_place=BOOL")->type_name("");
    add_model(app, arguments.model);
    app.add_flag("--json", arguments.json, "Print one JSON object");
  }

  void add_simulate() {
    auto [app, arguments] =
        add("simulate", "Predict a schedule's time on a topology, and what holds it back",
            simulate_command);
    app.add_option("file", arguments.file, "MSCCL XML")->type_name("")->required();
    app.add_option("--bytes", arguments.bytes, "Of the larger buffer")
        ->type_name("SIZE")
        ->required();
    add_model(app, arguments.model);
    option(app, "--target", "NAME", arguments.target, "The runtime whose sizes of message count");
    option(app, "--trace", "FILE", arguments.trace, "Write a trace there, which Perfetto opens");
    app.add_flag("--json", arguments.json, "Print one JSON object");
  }

  void add_synthesize() {
    auto [app, arguments] =
        add("synthesize", "Make a verified schedule that suits a topology", synthesize_command);
    add_goal(app, arguments.goal,
             "allgather, reducescatter, allreduce, broadcast, reduce or alltoall");
    option(app, "--bytes", "SIZE", arguments.bytes,
           "Of the larger buffer; by default it aims at the most bandwidth");
    add_output(app, arguments.goal.output, "Where to write the XML, in place of standard output");
    app.get_option("--protocol")
        ->description("Simple, LL or LL128; with --bytes, the fastest by default");
  }

  void add_tune() {
    auto [app, arguments] = add(
        "tune", "Write a folder with the fastest predicted schedule for each size", tune_command);
    add_goal(app, arguments, "Any standard collective");
    add_output(app, arguments.output, "The folder for the schedules");
    app.get_option("--output")->type_name("DIR")->required();
    app.get_option("--instances")->description("Try only so many");
    app.get_option("--protocol")->description("Try only Simple, LL or LL128");
    app.get_option("--min-bytes")->description("Where the first range starts; 0 by default");
    app.get_option("--max-bytes")
        ->description("Where the last ends; by default nowhere, or at 1G for msccl");
  }

  void add_view() {
    auto [app, arguments] = add(
        "view", "Write a page that shows a schedule's loads, timeline and faults", view_command);
    app.add_option("file", arguments.file, "MSCCL XML, right or wrong")->type_name("")->required();
    app.add_option("-o,--output", arguments.page, "Where to write the HTML")
        ->type_name("FILE")
        ->required();
    option(app, "--bytes", "SIZE", arguments.bytes,
           "Of the larger buffer; by default 1M, or a size at which it hangs");
    add_model(app, arguments.model);
    option(app, "--target", "NAME", arguments.target, "The runtime that must load it");
  }

  void add_layout() {
    auto [app, arguments] = add("layout", "Show which rank holds what of a tensor", layout_command);
    add_tensor(app, arguments, "--placements");
  }

  void add_reshard() {
    auto [app, arguments] =
        add("reshard", "Plan a tensor's move from one layout to another", reshard_command);
    add_tensor(app, arguments.from, "--from");
    option(app, "--to", "PLACEMENTS", arguments.to, "By default, what is sharded stays sharded");
    option(app, "--to-mesh", "MESH", arguments.to_mesh, "By default the same mesh");
    option(app, "--slice", "SLICE", arguments.slice, "In Python's notation: ...,:4");
    option(app, "--reshape", "SIZES", arguments.reshape,
           "After the slice; -1 is what is left over, and 0 the size that it had there");
    option(app, "--topology", "NAME", arguments.topology.name,
           "As for compile; by default full:N, with the ranks of both meshes");
    add_machine(app, arguments.topology);
    add_output(app, arguments.output, "Where to write the XML");
  }

  void add_topology() {
    auto [app, arguments] =
        add("topology", "Show a topology's links, its bandwidth bounds and their cuts",
            topology_command);
    app.add_option("topology", arguments.topology.name, topology_help)->type_name("")->required();
    add_machine(app, arguments.topology);
    option(app, "--root", "RANK", arguments.root, "Of the broadcast; 0 by default");
    app.add_flag("--json", arguments.json, "Print a topology file, with the bounds");
  }

  void add_list() {
    auto [app, arguments] =
        add("list", "Show the built-in programs and their parameters", list_command);
    app.add_flag("--json", arguments.json, "Print one JSON object");
  }

  void add_compile() {
    auto [app, arguments] =
        add("compile", "Compile a program to a verified MSCCL XML schedule", compile_command);
    app.add_option("program", arguments.program, "A name in `tutti list`, or a C++ file")
        ->type_name("")
        ->required();
    app.add_option("parameters", arguments.settings, "NAME=VALUE")->type_name("");
    option(app, "--entry", "NAME", arguments.entry, "Which program, if the file has several");
    option(app, "--topology", "NAME", arguments.topology.name, topology_help);
    add_machine(app, arguments.topology);
    add_output(app, arguments.output, "Where to write the XML, in place of standard output");
    option(app, "--dump-ir", "DIR", arguments.dump_folder,
           "Write the program there after each pass");
  }

  void add_verify() {
    auto [app, arguments] =
        add("verify", "Check that schedules cannot hang or race, and compute their collective",
            verify_command);
    app.add_option("files", arguments.files, "MSCCL XML, from any tool")->type_name("")->required();
    option(app, "--target", "NAME", arguments.target, "They must load in msccl, azure or rccl");
    option(app, "--collective", "NAME", arguments.collective,
           "Hold them against this, whatever their headers say");
    option(app, "--root", "RANK", arguments.root, "And against this root");
    app.add_flag("--json", arguments.json, "Print one JSON object a file");
  }

  void add_explain() {
    auto [app, arguments] =
        add("explain", "Show the execution plan that a schedule is lowered to", explain_command);
    app.add_option("file", arguments.file, "MSCCL XML")->type_name("")->required();
    option(app, "--access", "MODE", arguments.access,
           "direct, where ranks address each other's buffers, or staged");
    option(app, "--in-place", "BOOL", arguments.in_place,
           "For a schedule that allows both; true by default");
    option(app, "--rank", "RANK", arguments.rank, "List only this rank's plan, and all of it");
    app.add_flag("--json", arguments.json, "Print the totals as one JSON object");
  }

  void add_run() {
    auto [app, arguments] =
        add("run", "Run a schedule on seeded data and check it, or on .npy files", run_command);
    app.add_option("file", arguments.file, "MSCCL XML")->type_name("")->required();
    option(app, "--count", "N", arguments.count,
           "Elements in one rank's input; about 64K by default");
    option(app, "--input", "DIR", arguments.input_folder, "Rank R reads DIR/rankR.npy");
    option(app, "--output", "DIR", arguments.output_folder, "Rank R writes DIR/rankR.npy");
    add_runtime(app, arguments.runtime);
  }

  void add_bench() {
    auto [app, arguments] = add("bench", "Time a schedule over a range of sizes", bench_command);
    app.add_option("schedule", arguments.subject, "MSCCL XML, or a collective's name")
        ->type_name("")
        ->required();
    option(app, "-b", "SIZE", arguments.min_bytes, "The first size");
    option(app, "-e", "SIZE", arguments.max_bytes, "The last");
    option(app, "-f", "F", arguments.factor, "From each size to the next");
    option(app, "--topology", "NAME", arguments.topology.name,
           "For a collective's name; full:8 by default, and under mpirun all processes");
    option(app, "--against", "PEER", arguments.against,
           "Time that too: mpi under mpirun, nccl, or copy for a GPU's own copy");
    app.add_flag("--ordinary-buffers", arguments.ordinary_buffers,
                 "Take them from the heap, not from the communicator");
    add_machine(app, arguments.topology);
    add_runtime(app, arguments.runtime);
  }

  const CLI::App& current() const {
    return app_.get_subcommands().empty() ? app_ : *app_.get_subcommands()[0];
  }

  std::string invocation() const {
    return &current() == &app_ ? "tutti" : "tutti " + current().get_name();
  }

  /// A misspelt flag or command is the cause of whatever else is wrong, so it is named first.
  void refuse_leftovers() const {
    const std::vector<std::string> leftovers = app_.remaining(/*recurse=*/true);
    if (leftovers.empty()) return;
    const bool is_flag = leftovers[0].starts_with('-');
    if (!is_flag && &current() != &app_) return;
    std::vector<std::string> names;
    if (is_flag) {
      for (const CLI::Option* flag : current().get_options())
        for (const std::string& name : flag->get_lnames()) names.push_back("--" + name);
    } else {
      for (const CLI::App* command : app_.get_subcommands({})) names.push_back(command->get_name());
    }
    const std::string typed = leftovers[0].substr(0, leftovers[0].find('='));
    if ((typed == "--root" || typed == "--in-place") &&
        current().get_option_no_throw("parameters") != nullptr)
      throw UsageError("unknown flag '" + typed + "'",
                       typed == "--root" ? "here it is a parameter: root=R"
                                         : "here it is a parameter: in_place=true");
    throw UsageError(std::string("unknown ") + (is_flag ? "flag" : "command") + " '" + typed + "'",
                     suggest(std::vector<std::string_view>(names.begin(), names.end()), typed));
  }

  CLI::App app_{"A compiler, verifier and runtime for collective communication", "tutti"};
  std::function<Status()> chosen_;
};

}  // namespace
}  // namespace tutti::cli

int main(int argc, char** argv) {
  // So that a write past `ulimit -f` fails like any other, and leaves no part of a file.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  // A parent that ignores this would leave no way to learn how a child ended.
  std::ignore = std::signal(SIGCHLD, SIG_DFL);
  using namespace tutti::cli;
  return static_cast<int>(report_errors([&] { return CommandLine().run(argc, argv); }));
}
