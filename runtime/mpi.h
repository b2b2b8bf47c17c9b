// Defines Communicator::from_mpi. The code is header-only, so that it is compiled against the
// caller's own MPI and the tutti library does not depend on MPI.
#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/runtime/transport.h>

#include <mpi.h>

#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

namespace tutti {

/// Internal: the Transport of `from_mpi`, built on MPI_Isend and MPI_Irecv.
class MpiTransport final : public TaggedTransport {
 public:
  /// Takes ownership of `comm`. Nothing else may use `comm`, so that tutti's messages never match
  /// the caller's receives.
  explicit MpiTransport(MPI_Comm comm) : comm_(comm) {
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &ranks_);
    MPI_Query_thread(&thread_level_);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  ~MpiTransport() override {
    cancel_group();
    if (has_leaked_request_ || is_finalized()) return;
    if (thread_level_ <= MPI_THREAD_FUNNELED && !is_main_thread()) return;
    // Open MPI would deliver a message that it reads after the free to a later communicator.
    int has_message = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, control_tag, comm_, &has_message, MPI_STATUS_IGNORE);
    if (has_message == 0) MPI_Comm_free(&comm_);
  }

  /// Returns a transport on a duplicate of `parent`. Throws an EnvironmentError if some rank does
  /// not make this call within `timeout`.
  static std::unique_ptr<Transport> duplicate(MPI_Comm parent,
                                              std::chrono::duration<double> timeout) {
    const auto start = std::chrono::steady_clock::now();
    auto comm = std::make_unique<MPI_Comm>();
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Comm_idup(parent, comm.get(), &request));
    for (int is_done = 0;; std::this_thread::yield()) {
      check(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
      if (is_done != 0) return std::make_unique<MpiTransport>(*comm);
      if (std::chrono::steady_clock::now() - start <= timeout) continue;
      // Leak the handle, because MPI cannot cancel the request and may still write to it.
      static_cast<void>(comm.release());  // NOLINT(bugprone-unused-return-value)
      throw EnvironmentError("timed out: not every rank has called Communicator::from_mpi");
    }
  }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }

  bool is_thread_safe() const override { return thread_level_ == MPI_THREAD_MULTIPLE; }

  std::unique_ptr<Request> send(const Message& message, int tag,
                                const std::shared_ptr<void>& memory) override {
    if (tag != control_tag)
      return std::make_unique<MpiRequest>(*this, MPI_Isend, message, tag, memory);
    if (is_finalized()) throw EnvironmentError("MPI has been finalized");
    // A synchronous send stays incomplete if it is never received, which keeps the MPI communicator
    // from being freed.
    return std::make_unique<MpiRequest>(*this, MPI_Issend, message, tag, memory);
  }

  std::unique_ptr<Request> receive(const Message& message, int tag,
                                   const std::shared_ptr<void>& memory) override {
    return std::make_unique<MpiRequest>(*this, MPI_Irecv, message, tag, memory);
  }

  std::optional<int> probe(int tag) override {
    int has_message = 0;
    MPI_Status status{};
    check(MPI_Iprobe(MPI_ANY_SOURCE, tag, comm_, &has_message, &status));
    return has_message != 0 ? std::optional(status.MPI_SOURCE) : std::nullopt;
  }

  bool progress_application() override {
    // At this level, any other thread of the application may be inside MPI.
    if (thread_level_ == MPI_THREAD_SERIALIZED) return false;
    if (!is_finalized() && (is_thread_safe() || is_main_thread())) probe(0);
    return true;
  }

  std::unique_ptr<Transport> split(int color, int new_rank) override {
    // MPI_Comm_split has no timeout. It is unlikely to hang, because all ranks have just exchanged
    // their colors, which did have a timeout.
    MPI_Comm new_comm = MPI_COMM_NULL;
    check(MPI_Comm_split(comm_, color, new_rank, &new_comm));
    return std::make_unique<MpiTransport>(new_comm);
  }

 private:
  class MpiRequest final : public Request {
   public:
    /// `post` is MPI_Isend, MPI_Issend or MPI_Irecv.
    template <class Post>
    MpiRequest(MpiTransport& transport, Post post, const Message& message, int tag,
               std::shared_ptr<void> memory)
        : transport_(transport),
          memory_(std::make_unique<std::shared_ptr<void>>(std::move(memory))) {
      check(post(message.bytes.data(), static_cast<int>(message.bytes.size()), MPI_BYTE,
                 message.peer, tag, transport.comm_, &handle_));
    }
    MpiRequest(const MpiRequest&) = delete;
    MpiRequest& operator=(const MpiRequest&) = delete;

    // MPI cannot cancel a send, nor a receive that has begun. So the buffer of an incomplete
    // message is leaked, and so is the MPI communicator.
    ~MpiRequest() override {
      if (handle_ == MPI_REQUEST_NULL) return;
      transport_.has_leaked_request_ = true;
      static_cast<void>(memory_.release());  // NOLINT(bugprone-unused-return-value)
    }

    bool test() override {
      int is_done = 0;
      check(MPI_Test(&handle_, &is_done, MPI_STATUS_IGNORE));
      return is_done != 0;
    }

   private:
    MpiTransport& transport_;
    std::unique_ptr<std::shared_ptr<void>> memory_;  // The unique_ptr lets the destructor leak it.
    MPI_Request handle_ = MPI_REQUEST_NULL;
  };

  static bool is_main_thread() {
    int flag = 0;
    MPI_Is_thread_main(&flag);
    return flag != 0;
  }

  static bool is_finalized() {
    int flag = 0;
    MPI_Finalized(&flag);
    return flag != 0;
  }

  static void check(int status) {
    if (status == MPI_SUCCESS) return;
    std::string text(MPI_MAX_ERROR_STRING, '\0');
    int size = 0;
    MPI_Error_string(status, text.data(), &size);
    throw EnvironmentError("MPI failed: " + text.substr(0, size));
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int ranks_ = 0;
  int thread_level_ = MPI_THREAD_SINGLE;
  std::atomic<bool> has_leaked_request_ = false;
};

template <class MpiComm>
Communicator Communicator::from_mpi(MpiComm comm, const CommunicatorOptions& options) {
  int is_initialized = 0;
  MPI_Initialized(&is_initialized);
  if (is_initialized == 0) throw UsageError("MPI_Init must come before Communicator::from_mpi");
  return from_transport(MpiTransport::duplicate(comm, options.timeout), options);
}

}  // namespace tutti
