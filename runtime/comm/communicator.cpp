// Implements most members of Communicator, by forwarding to Communicator::Impl. The factory
// functions are in backends.cpp, cuda_backends.cpp, processes.cpp and threads.cpp.
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/comm/impl.h>

#include <fmt/core.h>

namespace tutti {
namespace {

std::vector<std::int64_t> copy_of(Counts counts) { return {counts.begin(), counts.end()}; }

const char* range_name(CollectiveKind kind) {
  return name(kind).data();  // NOLINT(*-stringview-data-usage): the names are string literals
}

}  // namespace

Communicator::Communicator(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Communicator::Communicator(Communicator&&) noexcept = default;

Communicator& Communicator::operator=(Communicator&&) noexcept = default;

Communicator::~Communicator() = default;

int Communicator::rank() const { return impl_->rank; }

int Communicator::ranks() const { return impl_->ranks; }

Backend Communicator::backend() const { return impl_->context->backend(); }

Memory Communicator::allocate(std::size_t bytes) {
  return {impl_->context->allocator(), impl_->context->allocate(bytes), bytes};
}

Memory Communicator::register_memory(void* data, std::size_t bytes) {
  if (data == nullptr && bytes > 0)
    throw UsageError(fmt::format("rank {}: cannot register a null pointer", rank()));
  return {impl_->context->allocator(),
          impl_->context->register_memory(static_cast<std::byte*>(data), bytes), bytes};
}

void Communicator::use_stream(Stream stream) { impl_->context->use_stream(stream); }

void Communicator::synchronize() {
  impl_->run_blocking("synchronize", [&] { impl_->synchronize(); });
}

void Communicator::abort() {
  impl_->interrupt(std::make_exception_ptr(
      EnvironmentError(fmt::format("rank {} has aborted the communicator", rank()))));
}

void Communicator::set_timeout(Seconds collectives, Seconds messages) {
  for (const Seconds timeout : {collectives, messages})
    check_options(ranks(), {.timeout = timeout});
  for (Bootstrap* bootstrap :
       std::array<Bootstrap*, 2>{impl_->bootstrap.get(), impl_->bootstrap->local()}) {
    if (bootstrap == nullptr) continue;
    bootstrap->set_timeout(collective_traffic, collectives);
    bootstrap->set_timeout(p2p_traffic, messages);
  }
}

Communicator Communicator::split(int color, int key) {
  return impl_->run_blocking("split", [&] { return impl_->split(color, key); });
}

void Communicator::barrier() {
  impl_->run_blocking("barrier", [&] { impl_->barrier(); });
}

void Communicator::skip_call() {
  impl_->run_blocking("skip", [&] { impl_->skip_call(); });
}

AsyncRequest Communicator::ibarrier() {
  return impl_->run_async("barrier", [&impl = *impl_] { impl.barrier(); });
}

void Communicator::exchange(std::span<const std::byte> own, std::span<std::byte> all) {
  impl_->run_blocking("exchange", [&] { impl_->exchange(own, all); });
}

void Communicator::call(CollectiveKind kind, const Input& input, const Output& output,
                        const CallOptions& options) {
  impl_->run_blocking(range_name(kind), [&] { impl_->call(kind, input, output, options); });
}

AsyncRequest Communicator::icall(CollectiveKind kind, const Input& input, const Output& output,
                                 const CallOptions& options) {
  return impl_->run_async(range_name(kind),
                          [=, &impl = *impl_] { impl.call(kind, input, output, options); });
}

void Communicator::run(const Plan& plan, const Input& input, const Output& output,
                       const RunOptions& options) {
  impl_->run_blocking("run", [&] { impl_->run(*plan.state_, input, output, options); });
}

AsyncRequest Communicator::irun(const Plan& plan, const Input& input, const Output& output,
                                const RunOptions& options) {
  return impl_->run_async("run",
                          [=, &impl = *impl_] { impl.run(*plan.state_, input, output, options); });
}

void Communicator::reshard(const Layout& from, const Layout& to, const Input& input,
                           const Output& output) {
  impl_->run_blocking("reshard", [&] { impl_->reshard(from, to, input, output); });
}

AsyncRequest Communicator::ireshard(const Layout& from, const Layout& to, const Input& input,
                                    const Output& output) {
  return impl_->run_async("reshard",
                          [=, &impl = *impl_] { impl.reshard(from, to, input, output); });
}

void Communicator::alltoallv(const Input& input, Counts send_counts, const Output& output,
                             Counts recv_counts, const AlltoallvOffsets& offsets) {
  impl_->run_blocking("alltoallv",
                      [&] { impl_->alltoallv(input, send_counts, output, recv_counts, offsets); });
}

AsyncRequest Communicator::ialltoallv(const Input& input, Counts send_counts, const Output& output,
                                      Counts recv_counts, const AlltoallvOffsets& offsets) {
  const std::array lists{copy_of(send_counts), copy_of(recv_counts), copy_of(offsets.send),
                         copy_of(offsets.recv)};
  return impl_->run_async("alltoallv", [=, &impl = *impl_] {
    impl.alltoallv(input, lists[0], output, lists[1], {lists[2], lists[3]});
  });
}

void Communicator::allgatherv(const Input& input, const Output& output, Counts counts) {
  impl_->run_blocking("allgatherv", [&] { impl_->allgatherv(input, output, counts); });
}

AsyncRequest Communicator::iallgatherv(const Input& input, const Output& output, Counts counts) {
  return impl_->run_async("allgatherv", [=, &impl = *impl_, list = copy_of(counts)] {
    impl.allgatherv(input, output, list);
  });
}

void Communicator::reducescatterv(const Input& input, Counts counts, const Output& output, Op op) {
  impl_->run_blocking("reducescatterv", [&] { impl_->reducescatterv(input, counts, output, op); });
}

AsyncRequest Communicator::ireducescatterv(const Input& input, Counts counts, const Output& output,
                                           Op op) {
  return impl_->run_async("reducescatterv", [=, &impl = *impl_, list = copy_of(counts)] {
    impl.reducescatterv(input, list, output, op);
  });
}

void Communicator::group(std::span<const P2pOp> ops) { impl_->p2p->run(ops); }

AsyncRequest Communicator::igroup(std::span<const P2pOp> ops) { return impl_->p2p->submit(ops); }

Plan Communicator::load(const std::string& path, const LoadOptions& options) {
  impl_->drain_async_calls();
  Plan plan(impl_->load({PlanRequest::File{path}, options.in_place}));
  impl_->selector.add(plan.state_);
  return plan;
}

Plan Communicator::load(const VerifiedSchedule& schedule, const LoadOptions& options) {
  impl_->drain_async_calls();
  Plan plan(impl_->load({schedule, options.in_place}));
  impl_->selector.add(plan.state_);
  return plan;
}

Plan Communicator::load(const Reshard& reshard) {
  impl_->drain_async_calls();
  return impl_->load_reshard(reshard);
}

std::vector<Plan> Communicator::load_folder(const std::string& path) {
  impl_->drain_async_calls();
  std::vector<Plan> plans = impl_->load_folder(path);
  if (plans.empty())
    throw UsageError(Diagnostic{.place = FileLocation(path),
                                .message = "the folder has no .xml schedule for " +
                                           pluralize(ranks(), "rank") + ", and no .json plan"});
  return plans;
}

}  // namespace tutti
