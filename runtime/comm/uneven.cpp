// Implements the collectives whose counts differ between ranks, and from call to call. None of them
// compiles anything for its counts.
//
// alltoallv and allgatherv are one message from each rank to each rank. Even an empty message is
// sent, so that its receiver checks the count. reducescatterv pads the parts to equal length, and
// runs the ordinary reducescatter on them, slice by slice.
#include <tutti/runtime/comm/arguments.h>
#include <tutti/runtime/comm/impl.h>
#include <tutti/runtime/p2p/p2p_engine.h>

#include <algorithm>

namespace tutti {
namespace {

std::byte* element_address(const Input& buffer, std::int64_t element) {
  return static_cast<std::byte*>(const_cast<void*>(buffer.data)) + element * size_of(buffer.type);
}

/// Fills in one transfer for each rank. Without `offsets`, the segments are consecutive. Each rank
/// starts with its neighbor, so that the ranks do not all address one peer at the same time.
void add_segments(std::vector<Transfer>& transfers, int rank, bool is_send, const Input& buffer,
                  Counts counts, Counts offsets) {
  const auto first = std::ssize(transfers);
  for (std::int64_t peer = 0, next = 0; peer < std::ssize(counts); next += counts[peer++])
    transfers.push_back({.peer = static_cast<int>(peer),
                         .is_send = is_send,
                         .data = element_address(buffer, offsets.empty() ? next : offsets[peer]),
                         .header = {.count = counts[peer], .type = buffer.type}});
  const auto begin = transfers.begin() + first;
  std::rotate(begin, begin + rank + 1, transfers.end());
}

}  // namespace

void Communicator::Impl::run_transfers(ApiCall api_call) {
  run_api_call({.kind = CallRecord::pack({api_call})}, [&] {
    for (Transfer& transfer : transfers_) transfer.header.signature = history_hash_;
    // The host moves the data, so the GPU must first finish the work that produces it.
    context->synchronize();
    context->drain();
    context->engine(collective_traffic).run(transfers_);
  });
}

void Communicator::Impl::alltoallv(const Input& input, Counts send_counts, const Output& output,
                                   Counts recv_counts, const AlltoallvOffsets& offsets) {
  check_segments(rank, ranks, "input", input, send_counts, offsets.send);
  check_segments(rank, ranks, "output", output, recv_counts, offsets.recv);
  check_disjoint(rank, ApiCall::alltoallv, input, output);
  for (const Input& buffer : {input, Input(output)})
    context->check_buffer(element_address(buffer, 0), buffer.count * size_of(buffer.type));
  transfers_.clear();
  add_segments(transfers_, rank, /*is_send=*/true, input, send_counts, offsets.send);
  add_segments(transfers_, rank, /*is_send=*/false, output, recv_counts, offsets.recv);
  run_transfers(ApiCall::alltoallv);
}

void Communicator::Impl::allgatherv(const Input& input, const Output& output, Counts counts) {
  const std::int64_t own_offset =
      check_uneven_parts(rank, ranks, ApiCall::allgatherv, output, counts, input);
  for (const Input& buffer : {input, Input(output)})
    context->check_buffer(element_address(buffer, 0), buffer.count * size_of(buffer.type));
  if (input.data != element_address(output, own_offset))
    check_disjoint(rank, ApiCall::allgatherv, input, output);
  transfers_.clear();
  for (int distance = 1; distance <= ranks; ++distance)
    transfers_.push_back({.peer = (rank + distance) % ranks,
                          .is_send = true,
                          .data = element_address(input, 0),
                          .header = {.count = input.count, .type = output.type}});
  add_segments(transfers_, rank, /*is_send=*/false, output, counts, {});
  run_transfers(ApiCall::allgatherv);
}

void Communicator::Impl::reducescatterv(const Input& input, Counts counts, const Output& output,
                                        Op op) {
  const std::int64_t own_offset =
      check_uneven_parts(rank, ranks, ApiCall::reducescatterv, input, counts, output);
  check_reduction(rank, input.type, op);
  for (const Input& buffer : {input, Input(output)})
    context->check_buffer(element_address(buffer, 0), buffer.count * size_of(buffer.type));
  if (output.data != element_address(input, own_offset))
    check_disjoint(rank, ApiCall::reducescatterv, input, output);

  // The counts become part of the history hash, so the reducescatter finds ranks that differ in
  // them.
  std::uint64_t counts_hash = 0;
  for (const std::int64_t count : counts) counts_hash = mix64(counts_hash + count + 1);
  run_api_call({.kind = CallRecord::pack({ApiCall::reducescatterv}),
                .count = static_cast<std::int64_t>(counts_hash)},
               [] {});

  // On the host, the padded parts should stay in the cache. On a GPU, each slice costs launches.
  const std::int64_t pool_bytes =
      options.staging_bytes.value_or(uses_gpus(options.backend) ? 128 << 20 : 8 << 20) / 4;
  const std::int64_t slice_bytes = round_up(std::max<std::int64_t>(pool_bytes / ranks, 1), 256);
  if (!padded_parts_) padded_parts_ = context->allocate((ranks + 1) * slice_bytes);
  const DataType type = input.type;
  const std::int64_t longest = std::ranges::max(counts);
  for (std::int64_t done = 0, slice = 0; done < longest; done += slice) {
    slice = std::min(longest - done, slice_bytes / size_of(type));
    const Output padded{padded_parts_.get(), ranks * slice, type};
    const Output sum{element_address(padded, padded.count), slice, type};
    const auto copy_slice = [&](std::byte* to, const std::byte* from, std::int64_t count) {
      context->copy(to, from, std::clamp<std::int64_t>(count - done, 0, slice) * size_of(type));
    };
    for (std::int64_t peer = 0, next = 0; peer < ranks; next += counts[peer++])
      copy_slice(element_address(padded, peer * slice),
                 element_address(input, next + std::min(done, counts[peer])), counts[peer]);
    call(CollectiveKind::reducescatter, padded, sum, {.op = op});
    copy_slice(element_address(output, std::min(done, output.count)), element_address(sum, 0),
               output.count);
  }
}

}  // namespace tutti
