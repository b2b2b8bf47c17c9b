#include <tutti/runtime/comm/async_request.h>

#include <utility>

namespace tutti {
namespace {

/// Returns whether the call ends within `time`. If not, lets the application's MPI make progress,
/// which the progress thread may not be allowed to do.
bool ends_within(const AsyncRequest::State& state, std::chrono::milliseconds time) {
  if (state.result.wait_for(time) == std::future_status::ready) return true;
  if (const auto bootstrap = state.bootstrap.lock()) bootstrap->progress_application();
  return false;
}

}  // namespace

AsyncRequest& AsyncRequest::operator=(AsyncRequest&& other) noexcept {
  const AsyncRequest previous(std::exchange(state_, std::move(other.state_)));
  return *this;
}

AsyncRequest::~AsyncRequest() {
  capture_error([&] { wait(); });
}

bool AsyncRequest::test() const {
  if (state_ && !ends_within(*state_, {})) return false;
  wait();
  return true;
}

void AsyncRequest::wait() const {
  if (!state_) return;
  while (!ends_within(*state_, std::chrono::milliseconds(1))) continue;
  state_->result.get();
}

}  // namespace tutti
