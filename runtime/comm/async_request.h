// The state behind an AsyncRequest.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/communicator.h>

#include <future>

namespace tutti {

struct AsyncRequest::State {
  /// The progress thread calls this once. `error` is null if the call has succeeded.
  void complete(const std::exception_ptr& error) {
    error ? promise.set_exception(error) : promise.set_value();
  }

  std::weak_ptr<const Bootstrap> bootstrap;  ///< For Bootstrap::progress_application.
  std::promise<void> promise{};
  std::shared_future<void> result = promise.get_future();
};

}  // namespace tutti
