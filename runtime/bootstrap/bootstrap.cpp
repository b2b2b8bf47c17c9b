#include <tutti/dsl/limits.h>
#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/comm/backends.h>

#include <fmt/core.h>

namespace tutti {

void check_options(int ranks, const CommunicatorOptions& options) {
  if (ranks < 1 || ranks > limits::ranks)
    throw UsageError(fmt::format("a communicator has 1 to {} ranks, not {}", limits::ranks, ranks));
  if (!(options.timeout.count() > 0)) throw UsageError("the time-out must be more than 0 seconds");
  if (const std::int64_t slice = options.slice_bytes.value_or(1); slice < 1 || slice > 1 << 30)
    throw UsageError("a slice has 1 byte to 1 GiB");
  if (options.shared_bytes.value_or(1) < 1) throw UsageError("shared_bytes must be more than 0");
  if (!options.gpus.empty() && !uses_gpus(options.backend))
    throw UsageError(fmt::format("the {} back end uses no GPUs", name(options.backend)),
                     "choose the back end cuda or nccl");
}

Team::Team(int ranks, const CommunicatorOptions& options) : ranks_(ranks), options_(options) {
  check_options(ranks, options);
}

void Team::use_stream(int rank, Stream) {
  throw UsageError(
      fmt::format("rank {}: the {} back end has no streams", rank, name(options_.backend)));
}

}  // namespace tutti
