// Times five collectives and four reshards of f32 on GPUs, and compares each with a device copy, in
// one table. With several GPUs, the collectives are also compared with NCCL.
//
//   gpu_collectives [--gpus N] [--max-bytes SIZE] [--calls N] [--staged] [--no-nccl]
//
// With one GPU, the default, 8 ranks share it. With more, each GPU has one rank. Times are in
// microseconds per call. The calls are replayed from a CUDA graph, so the times exclude the host's
// work; the column "host" is what one call costs the calling thread. The last result of tutti's
// calls in each row is checked. --calls limits the calls in one graph. --staged turns off zero
// copy, so that data passes through the runtime's own buffers.
#include <tutti/dsl/support/text.h>
#include <tutti/tools/workload/baseline.h>
#include <tutti/tools/workload/seeded_data.h>
#include <tutti/tools/workload/timing.h>

#include <cuda_runtime_api.h>
#include <fmt/core.h>

using namespace tutti;

namespace {

constexpr int replays = 5;
constexpr std::array<std::int64_t, 6> sizes{1 << 10, 16 << 10, 128 << 10,
                                            1 << 20, 16 << 20, 256 << 20};

struct Settings {
  int gpus = 1;
  std::int64_t max_bytes = sizes.back();
  int max_calls = 100;  // Per CUDA graph.
  bool is_staged = false;
  bool uses_nccl = true;
};

void check(cudaError_t status) {
  if (status != cudaSuccess) throw EnvironmentError(cudaGetErrorString(status));
}

class Benchmark {
 public:
  Benchmark(Communicator& communicator, const Settings& settings)
      : communicator_(communicator),
        settings_(settings),
        owns_stream_(settings.gpus > 1 || communicator.rank() == 0) {
    // Ranks on one GPU must be captured on one stream.
    if (owns_stream_) check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    if (owns_stream_) owned_stream_.reset(stream_, cudaStreamDestroy);
    if (settings.gpus == 1) stream_ = communicator.exchange(stream_)[0];
    communicator.use_stream(stream_);
    copy_ = copy_baseline(communicator, settings.max_bytes, stream_);
    if (settings.gpus > 1 && settings.uses_nccl) nccl_ = nccl_baseline(communicator, stream_);
  }

  void run() {
    const int ranks = communicator_.ranks();
    print(fmt::format(
        "# {} on {} ({}), {} memory\n{:<22}{:>10}{:>11}{:>8}{:>11}{:>8}{:>11}{:>8}  schedule",
        pluralize(ranks, "rank"), pluralize(settings_.gpus, "GPU"), name(communicator_.backend()),
        settings_.is_staged ? "staged" : "allocated", "#", "size", "tutti", "host", "copy", "ratio",
        "NCCL", "ratio"));
    using enum CollectiveKind;
    for (const CollectiveKind kind : {allreduce, allgather, reducescatter, alltoall, broadcast})
      for (const std::int64_t bytes : sizes)
        if (bytes <= settings_.max_bytes) time_collective(kind, bytes);
    for (const auto& [from, to] :
         {std::pair{"S(0)", "S(1)"}, {"S(0)", "R"}, {"P", "S(0)"}, {"P", "R"}})
      for (const std::int64_t bytes : sizes)
        if (bytes <= settings_.max_bytes) time_reshard(from, to, bytes);
    communicator_.barrier();
  }

 private:
  void print(const std::string& line) const {
    if (communicator_.rank() != 0) return;
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  void time_collective(CollectiveKind kind, std::int64_t bytes) {
    const Collective collective(
        kind, {.ranks = communicator_.ranks(), .in_place = kind == CollectiveKind::broadcast});
    const Parts parts = collective.max_parts();
    const Workload workload{.part_count = bytes / size_of(DataType::f32) /
                                          std::max(parts.input, parts.output)};
    const RankBuffers buffers(communicator_, collective, workload);
    const AlgorithmChoice choice =
        communicator_.choice(kind, buffers.input_elements(), buffers.output_elements(),
                             buffers.call_options(collective));
    time_row(std::string(name(kind)), bytes, choice.schedule, collective, workload, buffers,
             [&] { buffers.call(collective); });
  }

  /// As for the collectives, `bytes` is the size of the larger of a rank's two local tensors.
  void time_reshard(std::string_view from, std::string_view to, std::int64_t bytes) {
    const std::int64_t ranks = communicator_.ranks();
    const std::int64_t elements = bytes / size_of(DataType::f32) * (to == "S(1)" ? ranks : 1);
    std::int64_t rows = 1;
    while (rows * rows < elements) rows *= 2;
    const std::string shape = fmt::format("{}x{}", rows, elements / rows);
    const std::string mesh = std::to_string(ranks);
    const Plan plan = communicator_.load(
        Reshard(Layout::parse(shape, mesh, from), Layout::parse(shape, mesh, to)));
    const RankBuffers buffers(communicator_, plan.collective(), {});
    time_row(fmt::format("reshard {} to {}", from, to), bytes, shape, plan.collective(), {},
             buffers, [&] { buffers.run(plan); });
  }

  void time_row(const std::string& title, std::int64_t bytes, const std::string& schedule,
                const Collective& collective, const Workload& workload, const RankBuffers& buffers,
                const std::function<void()>& call) {
    const auto calls =
        static_cast<int>(std::clamp<std::int64_t>((64 << 20) / bytes, 2, settings_.max_calls));
    const SeededData data(collective, communicator_.rank(), workload);
    data.prepare(buffers);
    const double host = time_on_host(calls, call);
    data.prepare(buffers);
    const double tutti_time = time_in_graph(calls, call);
    if (const WrongElements wrong = data.check(buffers); wrong.count > 0)
      throw ProgramError(fmt::format("{} of {}: {}", title, format_size(bytes), wrong.first));

    const auto baseline_columns = [&](const Baseline& baseline) {
      if (!baseline.collective) return fmt::format("{:>11}{:>8}", "-", "-");
      const double time = time_in_graph(calls, [&] {
        baseline.collective(collective.kind(), buffers.input_elements(), buffers.output_elements(),
                            buffers.call_options(collective));
      });
      return fmt::format("{:>11.2f}{:>8.2f}", time, time / tutti_time);
    };
    const std::string copy = baseline_columns(copy_);
    const std::string nccl = baseline_columns(collective.boxes() == nullptr ? nccl_ : Baseline());
    print(fmt::format("{:<22}{:>10}{:>11.2f}{:>8.2f}{}{}  {}", title, format_size(bytes),
                      tutti_time, host, copy, nccl, schedule));
  }

  /// Makes one untimed call, because the first call loads a plan or connects NCCL.
  void warm_up(const std::function<void()>& call) {
    communicator_.barrier();
    call();
    communicator_.synchronize();
    communicator_.barrier();
  }

  double time_on_host(int calls, const std::function<void()>& call) {
    warm_up(call);
    const double time = microseconds_of([&] {
      for (int i = 0; i < calls; ++i) call();
    });
    communicator_.synchronize();
    return std::ranges::max(communicator_.exchange(time)) / calls;
  }

  /// Captures `calls` calls in a CUDA graph and replays it. Returns the microseconds per call, from
  /// the median replay of the slowest rank.
  double time_in_graph(int calls, const std::function<void()>& call) {
    warm_up(call);
    if (owns_stream_) check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
    communicator_.barrier();
    for (int i = 0; i < calls; ++i) call();
    communicator_.barrier();

    std::shared_ptr<CUgraphExec_st> instance;
    if (owns_stream_) {
      cudaGraph_t graph = nullptr;
      cudaGraphExec_t executable = nullptr;
      check(cudaStreamEndCapture(stream_, &graph));
      check(cudaGraphInstantiate(&executable, graph, 0));
      instance.reset(executable, cudaGraphExecDestroy);
      check(cudaGraphDestroy(graph));
    }
    std::vector<double> times(replays);
    for (double& time : times) {
      communicator_.barrier();
      if (!owns_stream_) continue;
      time = microseconds_of([&] {
        check(cudaGraphLaunch(instance.get(), stream_));
        check(cudaStreamSynchronize(stream_));
      });
    }
    const double slowest = std::ranges::max(communicator_.exchange(median(times)));
    communicator_.synchronize();
    return slowest / calls;
  }

  Communicator& communicator_;
  Settings settings_;
  bool owns_stream_;
  cudaStream_t stream_ = nullptr;
  std::shared_ptr<CUstream_st> owned_stream_;
  Baseline copy_;
  Baseline nccl_;
};

Settings parse_settings(std::span<char*> words) {
  Settings settings;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string_view flag = *word;
    const auto value = [&](std::int64_t min, std::int64_t max) {
      if (++word == words.end()) throw UsageError(fmt::format("{} needs a value", flag));
      const std::int64_t number = parse_size(flag, *word);
      if (number < min || number > max)
        throw UsageError(fmt::format("{} must be {} to {}", flag, min, max));
      return static_cast<int>(number);
    };
    if (flag == "--gpus")
      settings.gpus = value(1, 128);
    else if (flag == "--max-bytes")
      settings.max_bytes = value(sizes.front(), sizes.back());
    else if (flag == "--calls")
      settings.max_calls = value(2, 10'000);
    else if (flag == "--staged")
      settings.is_staged = true;
    else if (flag == "--no-nccl")
      settings.uses_nccl = false;
    else
      throw UsageError(
          "usage: gpu_collectives [--gpus N] [--max-bytes SIZE] [--calls N] [--staged] "
          "[--no-nccl]");
  }
  return settings;
}

}  // namespace

int main(int argc, char** argv) try {
  const Settings settings = parse_settings(std::span(argv, argc).subspan(1));
  CommunicatorOptions options{.backend = Backend::cuda, .zero_copy = !settings.is_staged};
  for (int gpu = 0; gpu < settings.gpus; ++gpu) options.gpus.push_back(gpu);
  Communicator::threads(
      settings.gpus == 1 ? 8 : settings.gpus,
      [&](Communicator& communicator) { Benchmark(communicator, settings).run(); }, options);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
