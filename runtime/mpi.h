// Defines Communicator::from_mpi. The code is header-only, so that it is compiled against the
// caller's own MPI and the tutti library does not depend on MPI.
#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/runtime/transport.h>

#include <mpi.h>

#include <chrono>
#include <string>
#include <thread>
#include <vector>

namespace tutti {

/// Internal: the Transport of `from_mpi`, built on MPI_Isend and MPI_Irecv.
class MpiTransport final : public Transport {
 public:
  /// Takes ownership of `comm`. Nothing else may use `comm`, so that tutti's messages never match
  /// the caller's receives.
  explicit MpiTransport(MPI_Comm comm) : comm_(comm) {
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &ranks_);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  ~MpiTransport() override {
    int is_finalized = 0;
    MPI_Finalized(&is_finalized);
    // MPI cannot cancel a send. If a failure has left messages in flight, their buffers and the MPI
    // communicator are leaked.
    if (completed_ < requests_.size())
      static_cast<void>(memory_.release());  // NOLINT(bugprone-unused-return-value)
    else if (is_finalized == 0)
      MPI_Comm_free(&comm_);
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

  void start(std::span<const Message> sends, std::span<const Message> receives,
             const std::shared_ptr<void>& memory) override {
    *memory_ = memory;
    requests_.clear();
    completed_ = 0;
    for (const auto& [peer, bytes] : receives)
      check(MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, comm_,
                      &requests_.emplace_back(Request{peer}).handle));
    for (const auto& [peer, bytes] : sends)
      check(MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, comm_,
                      &requests_.emplace_back(Request{peer}).handle));
  }

  std::optional<int> poll() override {
    for (; completed_ < requests_.size(); ++completed_) {
      int is_done = 0;
      check(MPI_Test(&requests_[completed_].handle, &is_done, MPI_STATUS_IGNORE));
      if (is_done == 0) return requests_[completed_].peer;
    }
    return std::nullopt;
  }

  std::unique_ptr<Transport> split(int color, int new_rank) override {
    // MPI_Comm_split has no timeout. It is unlikely to hang, because all ranks have just exchanged
    // their colors, which did have a timeout.
    MPI_Comm new_comm = MPI_COMM_NULL;
    check(MPI_Comm_split(comm_, color, new_rank, &new_comm));
    return std::make_unique<MpiTransport>(new_comm);
  }

 private:
  struct Request {
    int peer;
    MPI_Request handle = MPI_REQUEST_NULL;
  };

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
  std::vector<Request> requests_;
  std::size_t completed_ = 0;  // The number of leading requests that have completed.
  // Keeps the message buffers alive. The unique_ptr lets the destructor leak this reference.
  std::unique_ptr<std::shared_ptr<void>> memory_ = std::make_unique<std::shared_ptr<void>>();
};

template <class MpiComm>
Communicator Communicator::from_mpi(MpiComm comm, const CommunicatorOptions& options) {
  int is_initialized = 0;
  MPI_Initialized(&is_initialized);
  if (is_initialized == 0) throw UsageError("MPI_Init must come before Communicator::from_mpi");
  return from_transport(MpiTransport::duplicate(comm, options.timeout), options);
}

}  // namespace tutti
