#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/tools/cli/launcher.h>

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

// NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet
namespace tutti::cli {
namespace {

/// Returns the number in an environment variable, or 1 if there is none.
int process_count(const char* variable) {
  const char* count = std::getenv(variable);
  return static_cast<int>(parse_integer(count == nullptr ? "" : count).value_or(1));
}

/// Returns whether an MPI launcher started more than one process. The variables are those of Open
/// MPI, of MPICH and its derivatives, and of `srun --mpi=pmix`.
bool is_multi_process_launch() {
  return process_count("OMPI_COMM_WORLD_SIZE") > 1 || process_count("PMI_SIZE") > 1 ||
         (std::getenv("PMIX_RANK") != nullptr && process_count("SLURM_STEP_NUM_TASKS") > 1);
}

int ranks_on_this_host() { return process_count("OMPI_COMM_WORLD_LOCAL_SIZE"); }

MpiWorld* load_mpi_module() {
  // RTLD_GLOBAL is needed because MPI loads its own plug-ins, which link against its symbols.
  void* module = ::dlopen("libtutti_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  void* entry = module == nullptr ? nullptr : ::dlsym(module, "tutti_open_mpi_world");
  if (entry == nullptr)
    throw EnvironmentError(fmt::format("this build of tutti cannot use MPI: {}", ::dlerror()),
                           "install libopenmpi-dev, and rebuild tutti");
  return reinterpret_cast<decltype(&tutti_open_mpi_world)>(entry)();
}

}  // namespace
// NOLINTEND(concurrency-mt-unsafe)

Launcher::Launcher(const CommunicatorOptions& options, bool needs_mpi) : options_(options) {
  if (needs_mpi || options.backend == Backend::mpi || is_multi_process_launch())
    world_ = load_mpi_module();
}

void Launcher::require_memory(const Collective& collective, const Workload& workload) const {
  constexpr double gibibyte = 1 << 30;
  const int ranks = world_ == nullptr ? collective.ranks() : ranks_on_this_host();
  const double needed = RankBuffers::total_bytes(collective, workload) / collective.ranks() * ranks;
  const auto physical = static_cast<double>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  if (!uses_gpus(options_.backend) && needed > physical)
    throw EnvironmentError(
        fmt::format("the buffers of all {} ranks need {:.1f} GiB, but this machine has {:.1f}",
                    ranks, needed / gibibyte, physical / gibibyte),
        "use a smaller size");
}

void Launcher::run(int ranks, const std::function<void(Communicator&)>& body) const {
  if (world_ == nullptr) return Communicator::threads(ranks, body, options_);
  if (ranks != world_->ranks())
    throw UsageError(fmt::format("the schedule is for {}, but MPI has {}", pluralize(ranks, "rank"),
                                 world_->ranks()),
                     fmt::format("start it with mpirun -np {}", ranks));
  {
    Communicator communicator = world_->connect(spread_over_gpus(options_));
    body(communicator);
    communicator.barrier();
  }
  world_->finalize();
}

WrongElements merge_wrong_elements(Communicator& communicator, const WrongElements& local) {
  struct Packed {
    std::int64_t count = 0;
    std::array<char, 200> first{};
  } packed{local.count};
  local.first.copy(packed.first.data(), packed.first.size() - 1);
  WrongElements all;
  for (const Packed& remote : communicator.exchange(packed))
    all += {remote.count, remote.first.data()};
  return all;
}

}  // namespace tutti::cli
