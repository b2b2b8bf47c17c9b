#include <tutti/dsl/limits.h>
#include <tutti/runtime/team/team.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {

void check_options(int ranks, const CommunicatorOptions& options) {
  if (ranks < 1 || ranks > limits::ranks)
    throw UsageError(fmt::format("a communicator has 1 to {} ranks, not {}", limits::ranks, ranks));
  if (!(options.timeout.count() > 0)) throw UsageError("the time-out must be more than 0 seconds");
  if (const std::int64_t slice = options.slice_bytes.value_or(1); slice < 1 || slice > 1 << 30)
    throw UsageError("a slice has 1 byte to 1 GiB");
  if (options.shared_bytes.value_or(1) < 1) throw UsageError("shared_bytes must be more than 0");
}

Team::Team(int ranks, std::shared_ptr<Engine> engine, const CommunicatorOptions& options)
    : ranks_(ranks), engine_(std::move(engine)), options_(options) {
  check_options(ranks, options);
}

}  // namespace tutti
