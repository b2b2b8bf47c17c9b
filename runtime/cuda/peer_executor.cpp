#include <tutti/runtime/cuda/peer_executor.h>

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

namespace tutti::cuda {
namespace {

using PendingCall = PeerConnections::PendingCall;

/// Returns the call of the first rank that is not idle (see CallArgs::is_idle), because an idle
/// rank may not know the data type. Throws if the non-idle ranks differ in that type. The host
/// barrier in `run` has already checked that the calls match in everything else.
const CallArgs& representative_call(const std::vector<PendingCall>& pending,
                                    const ShmBootstrap& bootstrap) {
  int leader = 0;
  while (leader + 1 < length(pending) && pending[leader].call.is_idle) ++leader;
  for (int peer = leader; peer < length(pending); ++peer)
    if (!pending[peer].call.is_idle && pending[peer].call.type != pending[leader].call.type) {
      bootstrap.require_same_calls();
      throw call_mismatch_error(leader, {}, peer, {});
    }
  return pending[leader].call;
}

}  // namespace

PeerExecutor::PeerExecutor(PeerConnections& peers, const PlanSet& plans)
    : peers_(peers),
      local_(peers.local()),
      kernel_(plans.flagged ? Kernel::low_latency : Kernel::simple) {
  const bool launches = peers.local_ranks()[0] == local_.bootstrap.rank();
  const auto upload = [&](const std::shared_ptr<const LoadedPlan>& plan,
                          std::shared_ptr<PlanTables> fallback) {
    if (!plan) return fallback;
    return local_.upload_plan(plan,
                              launches ? encode_plan(*plan, peers.local_ranks()) : EncodedPages{});
  };
  // `tables_` is indexed by MemoryKind. A kind that has no plan of its own uses another kind's.
  auto& [unregistered, unmapped, mapped] = tables_;
  unmapped = upload(plans.flagged ? plans.flagged : plans.staged, nullptr);
  unregistered = upload(plans.staged_for_unregistered, unmapped);
  mapped = upload(plans.direct, unmapped);
  if (!unmapped) unregistered = unmapped = mapped;
}

void PeerExecutor::run(const CallArgs& call) {
  const BufferRegions regions = local_.check_buffers(call);
  ShmBootstrap& bootstrap = peers_.bootstrap();
  if (!bootstrap.are_threads() || bootstrap.ranks() == 1) return run_as_process(call, regions);

  peers_.pending_calls()[bootstrap.rank()] = {this, call, regions.has_unregistered_buffer};
  // No thread may continue until all kernels are launched. Otherwise it could block in cudaFree on
  // a kernel that waits for a kernel that has not been launched yet.
  bootstrap.barrier();
  if (bootstrap.rank() == 0) launch_for_threads();
  bootstrap.barrier();
}

void PeerExecutor::run_as_process(const CallArgs& call, const BufferRegions& regions) const {
  KernelArgs args = peers_.common_args();
  const int workers = prepare(args, call);
  if (workers == 0) return;
  const int rank = local_.bootstrap.rank();
  args.buffers[rank] = call.buffers;

  IpcRegistry* registry = peers_.registry();
  if (registry != nullptr) registry->throw_if_failed();
  args.exchanges_buffers = registry != nullptr && kernel_ == Kernel::simple;
  if (args.exchanges_buffers && !regions.has_unregistered_buffer) {
    args.memory = MemoryKind::mapped;
    const auto translate = [&](const std::shared_ptr<DeviceRegion>& region,
                               std::byte* Buffers::* buffer) {
      if (!region) return;
      const int index = registry->add(region);
      if (index == none || !registry->is_mapped_by_all(index)) args.memory = MemoryKind::unmapped;
      for (int peer = 0; peer < args.ranks && args.memory == MemoryKind::mapped; ++peer)
        if (peer != rank)
          args.buffers[peer].*buffer = registry->address_on(peer, index, call.buffers.*buffer);
    };
    translate(regions.input, &Buffers::input);
    translate(regions.output, &Buffers::output);
  }
  launch(args, workers);
}

void PeerExecutor::launch_for_threads() const {
  const std::vector<PendingCall>& pending = peers_.pending_calls();
  const CallArgs& call = representative_call(pending, peers_.bootstrap());
  const auto local_of = [&](int rank) -> const LocalRank& {
    return pending[rank].executor->local_;
  };

  // Each GPU's kernel is launched on the stream of its first rank, the leader. Events order the
  // other streams of that GPU before and after the kernel.
  const auto leader_of = [&](int rank) { return pending[rank].executor->peers_.local_ranks()[0]; };
  const auto is_on_other_stream = [&](int rank) {
    return local_of(rank).stream().handle != local_of(leader_of(rank)).stream().handle;
  };
  for (int rank = 0; rank < length(pending); ++rank) {
    const LocalRank& own = local_of(rank);
    const int leader = leader_of(rank);
    if (own.stream().handle == cudaStreamPerThread)
      throw UsageError(fmt::format(
          "rank {} cannot use cudaStreamPerThread, since one thread launches for all", rank));
    if (!is_on_other_stream(rank)) continue;
    if (own.gpu.is_capturing(own.stream().handle) ||
        own.gpu.is_capturing(local_of(leader).stream().handle))
      throw UsageError(
          fmt::format("ranks {} and {} share GPU {}, so they must be captured on one stream",
                      leader, rank, own.gpu.number()));
  }
  for (int rank = 0; rank < length(pending); ++rank) {
    if (!is_on_other_stream(rank)) continue;
    const Event& ready = pending[rank].executor->peers_.ready_event();
    ready.record(local_of(rank).stream().handle);
    ready.stream_wait(local_of(leader_of(rank)).stream().handle);
  }

  // Two communicators that share GPUs would deadlock if their kernels reached those GPUs in
  // different orders. The mutex gives their launches the same order on every GPU.
  static std::mutex launch_mutex;
  const std::scoped_lock lock(launch_mutex);
  const bool has_unregistered = std::ranges::any_of(pending, &PendingCall::has_unregistered_buffer);
  for (int rank = 0; rank < length(pending); ++rank) {
    const PeerExecutor& executor = *pending[rank].executor;
    if (leader_of(rank) != rank) continue;
    KernelArgs args = executor.peers_.common_args();
    const int workers = executor.prepare(args, call);
    if (workers == 0) return;
    args.memory = has_unregistered ? MemoryKind::unregistered : MemoryKind::mapped;
    for (int peer = 0; peer < length(pending); ++peer)
      args.buffers[peer] = pending[peer].call.buffers;
    executor.launch(args, workers);
  }
  for (int rank = 0; rank < length(pending); ++rank)
    if (is_on_other_stream(rank))
      local_of(rank).queue->done().stream_wait(local_of(rank).stream().handle);
}

int PeerExecutor::prepare(KernelArgs& args, const CallArgs& call) const {
  // The grid is fixed before the kernels choose a plan, so it must suit the plans of all three
  // MemoryKinds.
  const Slicer& slicer = peers_.slicer();
  const auto is_same_as_previous = [&](std::size_t kind) {
    return kind > 0 && tables_[kind] == tables_[kind - 1];
  };
  int workers = INT32_MAX;
  for (std::size_t kind = 0; kind < tables_.size(); ++kind)
    if (!is_same_as_previous(kind))
      workers = std::min(workers, slicer.count_workers(*tables_[kind]->plan, call));
  if (workers == 0) return 0;
  for (std::size_t kind = 0; kind < tables_.size(); ++kind)
    args.plans[kind] =
        is_same_as_previous(kind)
            ? args.plans[kind - 1]
            : slicer.slice(*tables_[kind]->plan, tables_[kind]->device, call, workers);
  args.type = call.type;
  args.op = call.op;
  args.accumulates_in_f32 = call.accumulates_in_f32;
  args.is_idle = call.is_idle;
  args.history_hash = static_cast<std::uint32_t>(call.history_hash);
  return workers;
}

void PeerExecutor::launch(KernelArgs& args, int workers) const {
  const bool is_capturing = local_.gpu.is_capturing(local_.stream().handle);
  if (is_capturing)
    for (const auto& tables : tables_) tables->is_captured = true;
  // A cooperative launch is needed only if several ranks share the GPU, because only then do blocks
  // of one grid wait for each other.
  const int ranks = length(peers_.local_ranks());
  const LaunchConfig config{workers, ranks, peers_.threads_per_block(),
                            /*is_cooperative=*/ranks > 1};
  local_.queue->add(local_.stream(), is_capturing, [&] {
    local_.gpu.launch(kernel_address(kernel_), config, &args, local_.stream().handle);
  });
}

}  // namespace tutti::cuda
