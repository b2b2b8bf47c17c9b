// Implements most members of Communicator, by forwarding to Communicator::Impl. The standard
// collectives are in collective_call.cpp, and the factory functions are in backends.cpp,
// cuda_backends.cpp, processes.cpp and threads.cpp.
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/impl.h>

#include <fmt/core.h>

#include <filesystem>

namespace tutti {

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

void Communicator::use_stream(Stream stream) {
  impl_->abort_on_error([&] { impl_->context->use_stream(stream); });
}

void Communicator::synchronize() {
  impl_->abort_on_error([&] { impl_->context->synchronize(); });
}

Communicator Communicator::split(int color, int key) {
  return impl_->abort_on_error([&] { return impl_->split(color, key); });
}

void Communicator::barrier() {
  Impl& impl = *impl_;
  impl.abort_on_error([&] { impl.run_api_call({}, [&] { impl.context->barrier(); }); });
}

void Communicator::exchange(std::span<const std::byte> own, std::span<std::byte> all) {
  Impl& impl = *impl_;
  impl.abort_on_error([&] {
    if (all.size() != own.size() * ranks())
      throw UsageError(
          fmt::format("rank {}: an exchange of {} bytes needs an output of {} bytes, not {}",
                      rank(), own.size(), own.size() * ranks(), all.size()));
    impl.run_api_call({.kind = CallRecord::pack({ApiCall::exchange}), .count = std::ssize(own)},
                      [&] { impl.bootstrap->allgather_bytes(own, all, impl.options.timeout); });
  });
}

Plan Communicator::load(const std::string& path, const LoadOptions& options) {
  Plan plan(impl_->load({PlanRequest::File{path}, options.in_place}));
  impl_->selector.add(plan.state_);
  return plan;
}

Plan Communicator::load(const VerifiedSchedule& schedule, const LoadOptions& options) {
  Plan plan(impl_->load({schedule, options.in_place}));
  impl_->selector.add(plan.state_);
  return plan;
}

std::vector<Plan> Communicator::load_folder(const std::string& path) {
  const auto folder_error = [&](std::string message) {
    return UsageError(Diagnostic{.place = FileLocation(path), .message = std::move(message)});
  };
  std::vector<std::string> files;
  impl_->load_on_all_ranks([&] {
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(path, error))
      if (equals_ignore_case(entry.path().extension().string(), ".xml") &&
          !entry.path().filename().string().starts_with('.'))
        files.push_back(entry.path());
    if (error) throw folder_error("cannot read the folder: " + error.message());
    std::ranges::sort(files);
    return files.size();
  });

  std::vector<Plan> plans;
  for (const std::string& file : files)
    if (const auto plan = impl_->load({PlanRequest::File{file, /*skips_other_rank_counts=*/true}}))
      plans.push_back(Plan(plan));
  if (plans.empty())
    throw folder_error("the folder has no .xml schedule for " + pluralize(ranks(), "rank"));
  for (const Plan& plan : plans) impl_->selector.add(plan.state_);
  return plans;
}

Plan Communicator::load(const Reshard& reshard) {
  constexpr std::size_t max_cached = 64;
  if (const Plan* plan =
          impl_->find_reshard([&](const Reshard& cached) { return cached == reshard; }))
    return *plan;
  Plan plan(impl_->load({reshard}));
  auto& reshards = impl_->reshards;
  if (reshards.size() == max_cached) reshards.pop_back();
  reshards.emplace(reshards.begin(), reshard, plan);
  return plan;
}

void Communicator::reshard(const Layout& from, const Layout& to, const Input& input,
                           const Output& output) {
  // Constructing a Reshard allocates, so search the cache by the layouts instead.
  const Plan* plan = impl_->find_reshard([&](const Reshard& cached) {
    return cached.from() == from && cached.to() == to && from.shape() == to.shape() &&
           cached.slice().keeps_all();
  });
  if (plan != nullptr) return run(*plan, input, output);
  impl_->abort_on_error([&] { run(load(Reshard(from, to)), input, output); });
}

void Communicator::run(const Plan& plan, const Input& input, const Output& output,
                       const RunOptions& options) {
  impl_->abort_on_error([&] { impl_->run(*plan.state_, input, output, options); });
}

}  // namespace tutti
