#include <tutti/runtime/cuda/peer_connections.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti::cuda {

void PeerConnections::connect() {
  const CommunicatorOptions& options = local_.options;
  const int ranks = bootstrap_.ranks();
  constexpr std::int64_t default_staging_bytes = 64 << 20;
  constexpr std::int64_t max_process_staging_bytes = 1 << 30;
  const std::int64_t staging_bytes = options.staging_bytes.value_or(std::min(
      default_staging_bytes, max_process_staging_bytes / (bootstrap_.are_threads() ? ranks : 1)));
  slicer_ =
      std::make_unique<Slicer>(choose_grid(), staging_bytes,
                               DeviceFifos::bytes_for(staging_bytes, ranks), options.slice_bytes);
  const PoolLayout& layout = slicer_->layout();
  memory_.connect(bootstrap_, local_.gpu, layout.bytes);
  gpu_groups_ = bootstrap_.allgather(local_ranks()[0]);

  bootstrap_.run_on_all_ranks([&] {
    local_.gpu.zero_async(memory_.addresses()[bootstrap_.rank()], layout.staging_offset,
                          local_.setup_stream.get());
    pool_table_ = local_.upload(std::as_bytes(std::span(memory_.addresses())));
    ready_event_ = std::make_unique<Event>(local_.gpu);
  });
  args_.ranks = ranks;
  args_.layout = layout;
  args_.local_pools = memory_.addresses()[local_ranks()[0]];
  args_.pools = reinterpret_cast<std::byte* const*>(pool_table_.get());
  args_.errors = local_.monitor->flags();
  if (!share_one_gpu()) probe();

  allows_direct_access_ = options.zero_copy;
  for (int a = 0; a < ranks; ++a)
    for (int b = 0; b < a; ++b) allows_direct_access_ &= memory_.are_connected(a, b);
  if (bootstrap_.are_threads())
    pending_calls_ = bootstrap_.share(std::make_shared<std::vector<PendingCall>>(ranks));
  else if (allows_direct_access_ && ranks > 1)
    registry_.emplace(bootstrap_, local_.gpu);
}

/// Collective. Chooses the block size, and returns the maximum number of workers that every rank
/// can have. The blocks of ranks that share a GPU wait for each other, so all must be resident at
/// once. The block size is halved until they fit.
int PeerConnections::choose_grid() {
  const Gpu gpu = local_.gpu;
  const auto ranks_on_gpu = static_cast<int>(
      bootstrap_.are_threads() ? std::ranges::count(bootstrap_.allgather(gpu), gpu) : 1);
  int workers = 0;
  bootstrap_.run_on_all_ranks([&] {
    const auto capacity = [&] {
      return std::min(
          gpu.max_resident_blocks(kernel_address(Kernel::simple), threads_per_block_),
          gpu.max_resident_blocks(kernel_address(Kernel::low_latency), threads_per_block_));
    };
    while (capacity() < ranks_on_gpu && threads_per_block_ > min_threads) threads_per_block_ /= 2;
    workers = std::min(capacity() / ranks_on_gpu, local_.options.max_blocks);
    if (workers == 0)
      throw EnvironmentError(
          fmt::format("{} ranks share GPU {}, which holds only {} thread blocks at once",
                      ranks_on_gpu, gpu.number(), capacity()),
          "use more GPUs");
  });
  return std::ranges::min(bootstrap_.allgather(workers));
}

void PeerConnections::probe() {
  const int rank = bootstrap_.rank();
  const Gpu gpu = local_.gpu;
  bootstrap_.run_on_all_ranks([&] {
    ProbeArgs args{args_.pools, rank, bootstrap_.ranks()};
    gpu.launch(kernel_address(Kernel::probe), {.threads = min_threads}, &args,
               local_.setup_stream.get());
    local_.wait_for_setup("write to its peers");
  });
  bootstrap_.run_on_all_ranks([&] {
    decltype(Mailbox::probes) probes{};
    gpu.copy_async(probes.data(), memory_.addresses()[rank] + offsetof(Mailbox, probes),
                   sizeof probes, local_.setup_stream.get());
    local_.wait_for_setup("copy");
    for (int peer = 0; peer < bootstrap_.ranks(); ++peer)
      if (peer != rank && memory_.are_connected(rank, peer) && probes[peer] == 0)
        throw EnvironmentError(
            fmt::format("a test write from rank {} to GPU {} does not arrive", peer, gpu.number()),
            "an IOMMU or PCIe access control may be blocking it; you can use --backend nccl with "
            "NCCL_P2P_DISABLE=1");
  });
}

DeviceFifos PeerConnections::fifos() const {
  const PoolLayout& layout = slicer_->layout();
  return {memory_.addresses(), layout.fifo_offset, layout.bytes - layout.fifo_offset};
}

std::optional<RankPair> PeerConnections::find_missing_link(const LoadedPlan& plan) const {
  for (const SlotDesc& slot : plan.slots())
    if (!memory_.are_connected(slot.owner, slot.writer)) return RankPair{slot.owner, slot.writer};
  return std::nullopt;
}

std::optional<RankPair> PeerConnections::find_isolated_rank() const {
  for (int rank = 0; rank < bootstrap_.ranks(); ++rank) {
    std::optional<int> other;
    bool has_link = false;
    for (int peer = bootstrap_.ranks() - 1; peer >= 0; --peer)
      if (gpu_groups_[peer] != gpu_groups_[rank]) {
        other = peer;
        has_link |= memory_.are_connected(rank, peer);
      }
    if (other && !has_link) return RankPair{rank, *other};
  }
  return std::nullopt;
}

void PeerConnections::release() {
  memory_.unmap();
  bootstrap_.barrier();
  memory_ = {};
}

// A process must not free its pool until every peer has unmapped it: the peers' kernels may still
// send credits, and freeing memory that is mapped through CUDA IPC is undefined behavior. If the
// peers do not leave in time, the memory is leaked.
void PeerConnections::disconnect() {
  if (bootstrap_.are_threads()) return;
  memory_.unmap();
  if (registry_) registry_->unmap();
  bootstrap_.leave();
  if (bootstrap_.wait_until_all_leave()) return;
  memory_.leak();
  if (registry_) registry_->leak();
}

}  // namespace tutti::cuda
