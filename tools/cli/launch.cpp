#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/tools/cli/launch.h>

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

// NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet
namespace tutti::cli {
namespace {

/// Open MPI sets the first, and MPICH and its kin the second.
bool is_one_of_several() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}, [](const char* name) {
    const char* size = std::getenv(name);
    return size != nullptr && parse_integer(size) > 1;
  });
}

int ranks_on_this_host() {
  const char* size = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  return static_cast<int>(parse_integer(size == nullptr ? "" : size).value_or(1));
}

MpiWorld* open_world() {
  // MPI loads modules of its own, which need its symbols.
  void* module = ::dlopen("libtutti_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  void* entry = module == nullptr ? nullptr : ::dlsym(module, "tutti_open_mpi_world");
  if (entry == nullptr)
    throw EnvironmentError(fmt::format("this tutti cannot use MPI: {}", ::dlerror()),
                           "install libopenmpi-dev, and build it again");
  return reinterpret_cast<decltype(&tutti_open_mpi_world)>(entry)();
}

}  // namespace
// NOLINTEND(concurrency-mt-unsafe)

Launch::Launch(const CommunicatorOptions& options, bool needs_mpi) : options_(options) {
  if (needs_mpi || options.backend == Backend::mpi || is_one_of_several()) world_ = open_world();
}

void Launch::require_memory(const Collective& collective, const Workload& workload) const {
  constexpr double gibibyte = 1 << 30;
  const int ranks = world_ == nullptr ? collective.ranks() : ranks_on_this_host();
  const double needed = RankBuffers::total_bytes(collective, workload) / collective.ranks() * ranks;
  const auto present = static_cast<double>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  if (!uses_gpus(options_.backend) && needed > present)
    throw EnvironmentError(
        fmt::format("the buffers of all {} ranks need {:.1f} GiB, but this machine has {:.1f}",
                    ranks, needed / gibibyte, present / gibibyte),
        "use a smaller size");
}

void Launch::run(int ranks, const std::function<void(Communicator&)>& body) const {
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
  world_->finish();
}

WrongElements add_up(Communicator& communicator, const WrongElements& own) {
  struct Packed {
    std::int64_t count = 0;
    std::array<char, 200> first{};
  } packed{own.count};
  own.first.copy(packed.first.data(), packed.first.size() - 1);
  WrongElements all;
  for (const Packed& theirs : communicator.exchange(packed))
    all += {theirs.count, theirs.first.data()};
  return all;
}

}  // namespace tutti::cli
