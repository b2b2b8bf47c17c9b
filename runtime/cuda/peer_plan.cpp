#include <tutti/runtime/cuda/floor_plan.h>
#include <tutti/runtime/cuda/peer_plan.h>
#include <tutti/runtime/pass.h>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace tutti::cuda {
namespace {

/// For each rank, the first that shares its process and its GPU.
std::vector<int> find_sites(GpuTeam& team) {
  std::vector<int> sites(team.ranks());
  std::iota(sites.begin(), sites.end(), 0);
  for (int rank = 0; rank < team.ranks() && team.pool() != nullptr; ++rank)
    sites[rank] = *std::ranges::find_if(
        sites, [&](int first) { return team.seat(first).gpu == team.seat(rank).gpu; });
  return sites;
}

class PeerPlan final : public GpuPlan {
 public:
  PeerPlan(GpuTeam& team, const Script& laid_out, int own_number)
      : GpuPlan(laid_out, own_number),
        team_(team),
        are_threads_(team.pool() != nullptr),
        floor_(script, find_sites(team), are_threads_),
        slabs_(team.ranks()),
        calls_(are_threads_ ? team.ranks() : 1) {}

  void install() override {
    for (int rank = team_.first_rank(); rank < team_.first_rank() + length(calls_); ++rank) {
      Site& site = sites_[floor_.site_of(rank)];
      site.gpu = team_.seat(rank).gpu;
      site.ranks.push_back(rank);
      if (site.ranks.size() == 2) site.arrival.emplace(site.gpu);
    }
    const int stripes = fit();
    for (auto& [number_of_site, site] : sites_) {
      // IPC would also expose whatever shares a page with it.
      constexpr std::int64_t page = 2 << 20;
      const std::int64_t bytes = round_up(stripes * floor_.bytes(number_of_site), page);
      slabs_[number_of_site] = memory_.emplace_back(site.gpu.allocate_zeros(bytes)).get();
    }
    are_threads_ ? enable_peer_access() : import_slabs();
    for (auto& [number_of_site, site] : sites_) upload(number_of_site, site, stripes);
    probe();
  }

  void run(int rank, const Call& call) override {
    calls_[rank - team_.first_rank()] = call;
    if (length(calls_) == 1) return launch(sites_.begin()->second);
    // A thread that went on before all have launched could wait, in cudaFree, for a kernel that
    // waits for its own.
    team_.barrier(rank);
    if (rank == 0) {
      check_streams();
      // Two teams that share GPUs would deadlock if those got their kernels in different orders.
      static std::mutex order;
      const std::scoped_lock lock(order);
      for (const auto& [number_of_site, site] : sites_) launch(site);
    }
    team_.barrier(rank);
  }

  void disconnect() override { imports_.clear(); }

 private:
  struct Site {
    Gpu gpu;
    std::vector<int> ranks;
    std::optional<Event> arrival;  // of another rank's stream
    int blocks = 0;                // of one stripe
    int lanes = most_lanes;
    std::vector<Station> stations;  // likewise
    Launch launch;
  };

  /// Spinning blocks must all be resident, so they shrink until they are. Gives the stripes.
  int fit() {
    constexpr int blocks_a_rank = 32;  // enough for its links, and it leaves room for other kernels
    constexpr std::int64_t slab_budget = 512 << 20;
    std::int64_t stripes = blocks_a_rank;
    for (const RankEntry& rank : script.ranks)
      stripes =
          std::min<std::int64_t>(stripes, blocks_a_rank / (rank.end_block - rank.first_block));
    for (auto& [number_of_site, site] : sites_) {
      site.blocks = floor_.blocks(number_of_site);
      int capacity = site.gpu.capacity(floor_.kernel(), site.lanes);
      while (capacity < site.blocks && site.lanes > fewest_lanes)
        capacity = site.gpu.capacity(floor_.kernel(), site.lanes /= 2);
      if (capacity < site.blocks)
        throw EnvironmentError(
            fmt::format("the schedule has {} thread blocks on GPU {}, which holds only {} at once",
                        site.blocks, site.gpu.number(), capacity),
            "use fewer instances or more GPUs, or --backend nccl");
      stripes = std::min({stripes, std::int64_t{capacity / site.blocks},
                          slab_budget / floor_.bytes(number_of_site)});
    }
    if (!are_threads_) stripes = std::ranges::min(collect(stripes));
    return std::max(static_cast<int>(stripes), 1);
  }

  template <class T>
  std::vector<T> collect(const T& own) {
    return team_.collect(team_.first_rank(), own, team_.options().timeout);
  }

  /// Those that a connection joins to it, either way.
  std::set<int> neighbours(int site) const {
    std::set<int> others;
    for (const ConnectionEntry& connection : script.connections) {
      const int from = floor_.site_of(connection.from);
      const int to = floor_.site_of(connection.to);
      if (from != to && (from == site || to == site)) others.insert(from + to - site);
    }
    return others;
  }

  void enable_peer_access() const {
    for (const auto& [number_of_site, site] : sites_)
      for (const int other : neighbours(number_of_site))
        if (const Gpu peer = sites_.at(other).gpu; !site.gpu.enable_peer_access(peer))
          throw EnvironmentError(
              fmt::format("the schedule joins GPUs {} and {}, which have no peer access",
                          site.gpu.number(), peer.number()),
              "compile it for this machine's topology, or use --backend nccl");
  }

  void import_slabs() {
    const auto& [rank, site] = *sites_.begin();
    const std::vector<cudaIpcMemHandle_t> handles = collect(site.gpu.share(memory_.front()));
    for (const int other : neighbours(rank))
      slabs_[other] = imports_.emplace_back(site.gpu.import(handles[other], other)).get();
  }

  void upload(int number_of_site, Site& site, int stripes) {
    constexpr double longest_wait = 1e9;
    const FloorPlan::Tables tables = floor_.tables(number_of_site, stripes, slabs_);
    site.stations.assign(tables.stations.begin(), tables.stations.begin() + site.blocks);
    site.launch = {.job = make_job(site.gpu, floor_.dimensions(), stripes, team_.alarm()),
                   .stations = site.gpu.upload(tables.stations, memory_),
                   .steps = site.gpu.upload(tables.steps, memory_),
                   .prerequisites = site.gpu.upload(tables.prerequisites, memory_),
                   .stalls = team_.stalls(),
                   .timeout_nanoseconds = static_cast<std::uint64_t>(
                       std::min(team_.options().timeout.count(), longest_wait) * 1e9)};
    site.gpu.finish();
  }

  void probe() {
    for (auto& [number_of_site, site] : sites_) {
      site.gpu.launch(Kernel::probe, site.blocks, fewest_lanes, &site.launch, nullptr);
      site.gpu.finish();
    }
    if (!are_threads_) team_.barrier(team_.first_rank());
    for (const auto& [number_of_site, site] : sites_)
      for (const Station& station : site.stations) {
        if (station.in.scope == Scope::system)
          require_probe(site.gpu, &station.in.inbox->probe, station.in.peer);
        if (station.out.scope == Scope::system)
          require_probe(site.gpu, &station.out.credit->probe, station.out.peer);
      }
  }

  static void require_probe(Gpu gpu, const Word* word, int writer) {
    Word value = 0;
    gpu.copy(&value, word, sizeof value);
    if (value == 0)
      throw EnvironmentError(
          fmt::format("what rank {} writes to GPU {} does not arrive", writer, gpu.number()),
          "an IOMMU or PCIe access control may be in the way; or use --backend nccl, with "
          "NCCL_P2P_DISABLE=1");
  }

  /// A rank that has no part in a reshard need not know its type.
  const Call& common_call() const {
    if (length(calls_) == 1) return calls_[0];
    int leader = 0;
    while (leader + 1 < length(calls_) && script.is_idle(leader)) ++leader;
    for (int peer = leader; peer < length(calls_); ++peer)
      if (!script.is_idle(peer) && calls_[peer].type != calls_[leader].type) {
        team_.host().look_around(leader);
        throw disagreement(leader, {}, peer, {});
      }
    return calls_[leader];
  }

  bool are_buffers_open_to_peers() const {
    for (int rank = 0; rank < length(calls_); ++rank) {
      const Call& call = calls_[rank];
      const auto [inputs, outputs] = script.passed_elements(rank, call.part_count);
      if ((inputs > 0 && script.dimensions.in_place && !is_open_to_peers(call.input)) ||
          (outputs > 0 && !is_open_to_peers(call.output)))
        return false;
    }
    return true;
  }

  /// The streams of the site's other ranks that differ from its first's.
  template <class Visit>
  void for_each_other_stream(const Site& site, Visit visit) const {
    for (const int rank : site.ranks)
      if (team_.seat(rank).stream != team_.seat(site.ranks[0]).stream)
        visit(rank, team_.seat(rank).stream);
  }

  void check_streams() const {
    for (int rank = 0; rank < length(calls_); ++rank)
      if (team_.seat(rank).stream == cudaStreamPerThread)
        throw UsageError(fmt::format(
            "rank {} cannot use cudaStreamPerThread, since one thread launches for all", rank));
    for (const auto& entry : sites_) {
      const Site& site = entry.second;
      for_each_other_stream(site, [&](int rank, Stream stream) {
        if (site.gpu.is_capturing(stream) ||
            site.gpu.is_capturing(team_.seat(site.ranks[0]).stream))
          throw UsageError(
              fmt::format("ranks {} and {} share GPU {}, so they must be captured on one stream",
                          site.ranks[0], rank, site.gpu.number()));
      });
    }
  }

  void launch(const Site& site) {
    Launch launch = site.launch;
    launch.job = cut(launch.job, common_call());
    const int stripes = busy_stripes(launch.job);
    if (stripes == 0) return;
    for (int seat = 0; seat < length(calls_); ++seat)
      launch.buffers[seat] = {calls_[seat].input, calls_[seat].output};
    launch.is_direct_between_gpus =
        sites_.size() > 1 && floor_.kernel() == Kernel::simple && are_buffers_open_to_peers();

    const GpuTeam::Seat& seat = team_.seat(site.ranks[0]);
    const bool is_capturing = site.gpu.is_capturing(seat.stream);

    if (is_capturing) is_captured = true;
    for_each_other_stream(site, [&](int, Stream stream) {
      site.arrival.value().record(stream);
      site.arrival.value().hold(seat.stream);
    });
    seat.queue->add(seat.stream, is_capturing, [&] {
      site.gpu.launch(floor_.kernel(), stripes * site.blocks, site.lanes, &launch, seat.stream);
    });
    for_each_other_stream(site, [&](int, Stream stream) { seat.queue->done().hold(stream); });
  }

  GpuTeam& team_;
  bool are_threads_;
  FloorPlan floor_;
  std::map<int, Site> sites_;      // of this process, by their first ranks
  std::vector<std::byte*> slabs_;  // likewise, but of all that it can reach
  std::vector<Owned> imports_;
  std::vector<Call> calls_;  // by seat
};

}  // namespace

std::unique_ptr<GpuPlan> make_peer_plan(GpuTeam& team, const Script& script, int number) {
  return std::make_unique<PeerPlan>(team, script, number);
}

}  // namespace tutti::cuda
