#include <tutti/runtime/cuda/device_buffer_access.h>

#include <bit>
#include <utility>

namespace tutti::cuda {
namespace {

class DeviceBufferAccess final : public BufferAccess {
 public:
  DeviceBufferAccess(const LocalRank& local, TrafficClass traffic, DeviceFifos fifos,
                     IpcRegistry* registry, bool has_nccl)
      : gpu_(local.gpu),
        stream_(gpu_.make_stream()),
        bootstrap_(local.bootstrap),
        traffic_(traffic),
        fifos_(std::move(fifos)),
        registry_(registry),
        are_threads_(as_threads(local.bootstrap) != nullptr),
        has_nccl_(has_nccl) {}

  void copy(void* to, const void* from, std::size_t bytes) override {
    gpu_.copy_async(to, from, bytes, stream_.get());
    gpu_.wait(stream_.get(), bootstrap_.timeout(), "copy a message");
  }

  // Among threads, CUDA can copy from any buffer. A process needs the buffer to be mapped.
  std::optional<std::uintptr_t> export_buffer(int peer, const std::byte* data,
                                              std::int64_t bytes) override {
    if (are_threads_) return std::bit_cast<std::uintptr_t>(data);
    const std::shared_ptr<DeviceRegion> region = find_region(data, bytes);
    if (registry_ == nullptr || !region || region->gpu != gpu_.number()) return std::nullopt;
    const int index = registry_->add(region);
    if (index == none || !registry_->is_mapped_by_all(index)) return std::nullopt;
    return std::bit_cast<std::uintptr_t>(registry_->address_on(peer, index, data));
  }

  const std::byte* import_buffer(std::uintptr_t exported) const override {
    return std::bit_cast<const std::byte*>(exported);
  }

  bool prefers_shared_memory(int peer) const override { return !has_nccl_ || is_mapped(peer); }

  DeviceSlots device_slots(int sender, int receiver) const override {
    if (!is_mapped(sender) || !is_mapped(receiver)) return {};
    const std::int64_t ranks = std::ssize(fifos_.pools);
    const std::int64_t bytes = fifos_.bytes / (traffic_classes * ranks);
    return {fifos_.pools[receiver] + fifos_.offset + (traffic_ * ranks + sender) * bytes, bytes};
  }

 private:
  bool is_mapped(int peer) const {
    return peer < length(fifos_.pools) && fifos_.pools[peer] != nullptr;
  }

  Gpu gpu_;
  OwnedStream stream_;
  const Bootstrap& bootstrap_;
  TrafficClass traffic_;
  DeviceFifos fifos_;
  IpcRegistry* registry_;
  bool are_threads_;
  bool has_nccl_;
};

}  // namespace

std::int64_t DeviceFifos::bytes_for(std::int64_t staging_bytes, int local_ranks) {
  constexpr std::int64_t unit = 1024;  // Keeps every slot of a FIFO aligned.
  const std::int64_t fifos = std::int64_t{traffic_classes} * local_ranks;
  return fifos * round_up(ceil_div(staging_bytes / 4, fifos), unit);
}

std::unique_ptr<BufferAccess> make_buffer_access(const LocalRank& local, TrafficClass traffic,
                                                 DeviceFifos fifos, IpcRegistry* registry,
                                                 bool has_nccl) {
  return std::make_unique<DeviceBufferAccess>(local, traffic, std::move(fifos), registry, has_nccl);
}

}  // namespace tutti::cuda
