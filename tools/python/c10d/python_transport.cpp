#include <tutti/tools/python/c10d/python_transport.h>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace tutti::python {
namespace {

namespace nb = nanobind;

/// Counts the completed messages of one transport.
struct Completions {
  std::mutex mutex;
  std::condition_variable changed;
  std::uint64_t count = 0;
};

/// A send or a receive. Python shares its ownership, so the bytes stay valid for as long as the
/// carrier may access them.
struct PostedMessage {
  std::span<std::byte> bytes;
  std::shared_ptr<void> memory;
  std::shared_ptr<Completions> completions;
  std::optional<std::string> error;  // Written before `is_complete`.
  std::atomic<bool> is_complete = false;
};

/// Tests for completion without the GIL, because tutti does that in a tight loop.
class PostedRequest final : public TaggedTransport::Request {
 public:
  explicit PostedRequest(std::shared_ptr<PostedMessage> message) : message_(std::move(message)) {}

  bool test() override {
    if (!message_->is_complete) return false;
    if (const std::optional<std::string>& error = message_->error) throw EnvironmentError(*error);
    return true;
  }

 private:
  std::shared_ptr<PostedMessage> message_;
};

class PythonTransport final : public TaggedTransport {
 public:
  PythonTransport(int rank, int ranks, nb::object carrier)
      : rank_(rank), ranks_(ranks), carrier_(std::move(carrier)) {}

  ~PythonTransport() override {
    const nb::gil_scoped_acquire held;
    carrier_.reset();
  }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }
  bool is_thread_safe() const override { return true; }

  std::unique_ptr<Request> send(const Message& message, int tag,
                                const std::shared_ptr<void>& memory) override {
    return post("send", message, tag, memory);
  }

  std::unique_ptr<Request> receive(const Message& message, int tag,
                                   const std::shared_ptr<void>& memory) override {
    return post("receive", message, tag, memory);
  }

  std::optional<int> probe(int tag) override {
    const nb::gil_scoped_acquire held;
    return nb::cast<std::optional<int>>(carrier_.attr("probe")(tag));
  }

  void wait_briefly() override {
    // Do not sleep if a message has completed since this thread's last call, and so perhaps since
    // its last poll.
    thread_local std::uint64_t seen = 0;
    std::unique_lock lock(completions_->mutex);
    completions_->changed.wait_for(lock, std::chrono::microseconds(100),
                                   [&] { return completions_->count != seen; });
    seen = completions_->count;
  }

 private:
  std::unique_ptr<Request> post(const char* method, const Message& message, int tag,
                                const std::shared_ptr<void>& memory) {
    const auto posted = std::make_shared<PostedMessage>();
    posted->bytes = message.bytes;
    posted->memory = memory;
    posted->completions = completions_;
    const nb::gil_scoped_acquire held;
    carrier_.attr(method)(posted, message.peer, tag);
    return std::make_unique<PostedRequest>(posted);
  }

  int rank_;
  int ranks_;
  nb::object carrier_;
  std::shared_ptr<Completions> completions_ = std::make_shared<Completions>();
};

}  // namespace

std::unique_ptr<Transport> make_python_transport(int rank, int ranks, nb::object carrier) {
  return std::make_unique<PythonTransport>(rank, ranks, std::move(carrier));
}

void bind_message(nb::module_& module) {
  nb::class_<PostedMessage>(module, "Message")
      .def_prop_ro(
          "buffer",
          [](const PostedMessage& message) {
            return nb::steal(PyMemoryView_FromMemory(reinterpret_cast<char*>(message.bytes.data()),
                                                     std::ssize(message.bytes), PyBUF_WRITE));
          })
      .def(
          "complete",
          [](PostedMessage& message, std::optional<std::string> error) {
            message.error = std::move(error);
            message.is_complete = true;
            Completions& completions = *message.completions;
            {
              const std::scoped_lock lock(completions.mutex);
              ++completions.count;
            }
            completions.changed.notify_all();
          },
          nb::arg("error") = nb::none());
}

}  // namespace tutti::python
