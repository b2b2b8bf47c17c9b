// Tests loading and running plans with threads as ranks, and the errors for wrong use.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/runtime/communicator.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <latch>
#include <numeric>
#include <vector>

namespace tutti::test {
namespace {

using Floats = std::vector<float>;

/// Returns the UsageError that rank 0 of two gets from running `schedule` on these buffers.
std::string usage_error_of_run(const VerifiedSchedule& schedule, Input input, Output output) {
  return error_of<UsageError>([&] {
    Communicator::threads(2, [&](Communicator& communicator) {
      const Plan plan = communicator.load(schedule);
      if (communicator.rank() == 0) communicator.run(plan, input, output);
    });
  });
}

TEST_CASE("a plan from a file runs many times on unregistered memory") {
  const TemporaryFolder folder;
  const std::string path =
      folder.write("ring.xml", to_xml(built_in("allreduce_ring", "full:3").schedule()));
  Communicator::threads(3, [&](Communicator& communicator) {
    const Plan plan = communicator.load(path);
    std::vector<std::int64_t> storage(2001, communicator.rank() + 1);
    // Skipping one element aligns the buffer to 8 bytes, but not to a 16-byte vector.
    const std::span data(storage.begin() + 1, storage.end());
    communicator.run(plan, data, data, {.op = Op::prod});
    for (int call = 0; call < 20; ++call) communicator.run(plan, data, data);
    CHECK(storage[0] == communicator.rank() + 1);
    // The product of 1, 2 and 3 is 6. Each of the 20 sums triples it, for a factor of 3^20.
    CHECK(std::ranges::count(data, 6 * 3'486'784'401) == 2000);
  });
}

TEST_CASE("an out-of-place run preserves the input, even if the schedule overwrites it") {
  const VerifiedSchedule schedule(sketch(R"(
      reduce ngpus=3 nchunksperloop=1 root=2
      gpu
      tb send=1
      s i0
      gpu
      tb send=2 recv=0
      rrc i0 i0
      cpy i0 o0
      s o0
      gpu
      tb recv=1
      rrc i0 o0)"));
  Communicator::threads(3, [&](Communicator& communicator) {
    const Floats input(5000, 2);
    Floats output(5000);
    const bool is_root = communicator.rank() == 2;
    communicator.run(communicator.load(schedule), input, is_root ? Output(output) : Output());
    CHECK(input == Floats(5000, 2));
    CHECK(output == Floats(5000, is_root ? 6 : 0));
  });
}

TEST_CASE("empty buffers may be null") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  Communicator::threads(2, [&](Communicator& communicator) {
    const Plan plan = communicator.load(ring);
    communicator.run(plan, {}, {});
    std::array data{1.5F};
    communicator.run(plan, data, data);
    CHECK(data[0] == 3);
  });
}

TEST_CASE("buffers that do not match the plan are rejected") {
  const VerifiedSchedule in_place = built_in("allreduce_ring", "full:2");
  const VerifiedSchedule out_of_place = built_in("allreduce_ring", "full:2", {"in_place=false"});
  const VerifiedSchedule scatter(sketch(R"(
      scatter ngpus=2 nchunksperloop=2 inplace=1 root=0
      gpu
      tb send=1
      s i1
      gpu
      tb recv=0
      r o0)"));
  Floats a(4);
  Floats b(4);
  std::vector<int> integers(4);
  const auto part = [&](std::size_t first, std::size_t count) {
    return Output(std::span(a).subspan(first, count));
  };
  CHECK(usage_error_of_run(in_place, a, b) ==
        "error: rank 0: the plan is in place, so the output must start where the input does");
  CHECK(usage_error_of_run(out_of_place, {a.data(), 2, DataType::f32}, part(1, 2)) ==
        "error: rank 0: the plan is out of place, but the input and the output overlap");
  CHECK(usage_error_of_run(out_of_place, b, part(0, 3)) ==
        "error: rank 0: the output needs 4 elements, not 3");
  CHECK(usage_error_of_run(out_of_place, a, integers) ==
        "error: rank 0: the input is f32, but the output is i32");
  CHECK(usage_error_of_run(out_of_place, {nullptr, 4, DataType::f32}, a) ==
        "error: rank 0: the input is a null pointer");
  CHECK(usage_error_of_run(out_of_place, {&a[1], 1, DataType::f64}, a) ==
        "error: rank 0: the input is not aligned for f64");
  CHECK(usage_error_of_run(out_of_place, {a.data(), -1, DataType::f32}, b) ==
        "error: rank 0: a part cannot have -1 elements");
  CHECK(usage_error_of_run(scatter, {a.data(), 3, DataType::f32}, part(0, 1)) ==
        "error: rank 0: scatter needs the input's count to be a multiple of 2, not 3");
}

TEST_CASE("a schedule that does not match the communicator is rejected") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  const VerifiedSchedule tree = built_in("broadcast_tree", "full:2");
  const auto usage_error_on = [](int ranks, const std::function<void(Communicator&)>& body) {
    return error_of<UsageError>([&] { Communicator::threads(ranks, body); });
  };
  CHECK(usage_error_on(3, [&](Communicator& comm) { comm.load(ring); }) ==
        "error: the schedule is for 2 ranks, but the communicator has 3");
  CHECK(usage_error_on(2, [&](Communicator& comm) { comm.load(ring, {.in_place = false}); }) ==
        "error: the schedule runs only in place");
  CHECK(usage_error_on(2, [&](Communicator& comm) { comm.load(comm.rank() == 0 ? ring : tree); }) ==
        Containing("loads a different schedule or in-place mode than its peers"));
  CHECK(usage_error_on(1, [](Communicator& comm) {
          comm.allocate(4).write(2, std::as_bytes(std::span("abc")));
        }) == "error: 4 bytes at offset 2 do not fit in 4");

  std::optional<Plan> stale;
  Communicator::threads(2, [&](Communicator& comm) {
    if (const Plan plan = comm.load(ring); comm.rank() == 0) stale = plan;
  });
  CHECK(usage_error_on(2, [&](Communicator& comm) { comm.run(stale.value(), {}, {}); }) ==
        "error: the plan belongs to another communicator");
}

TEST_CASE("ranks that disagree on a call all get an error") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  Communicator::threads(2, [&](Communicator& communicator) {
    Floats data(communicator.rank() == 0 ? 100'000 : 8);
    const std::string error =
        error_of<UsageError>([&] { communicator.run(communicator.load(ring), data, data); });
    CHECK(error == Containing("sum of 100000 f32 elements per part"));
    CHECK(error == Containing("sum of 8 f32 elements per part"));
  });
}

TEST_CASE(
    "a call that is empty or invalid on one rank is never matched with that rank's next call") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  Communicator::threads(2, [&](Communicator& communicator) {
    const Plan plan = communicator.load(ring);
    Floats data(4);
    Floats other(4);
    const Output first_output = communicator.rank() == 0 ? other : data;
    for (const Output output : {first_output, Output(data)})
      CHECK(error_of<UsageError>([&] { communicator.run(plan, data, output); }) ==
            Containing("rank 0: the plan is in place"));
  });
  CHECK(error_of<UsageError>([&] {
          Communicator::threads(2, [&](Communicator& communicator) {
            const Plan plan = communicator.load(ring);
            Floats data(4);
            if (communicator.rank() == 0) communicator.run(plan, {}, {});
            communicator.run(plan, data, data);
          });
        }) == Containing("rank 0 calls allreduce (sum of 0 f32 elements per part, in place), but "
                         "rank 1 calls allreduce (sum of 4"));
}

TEST_CASE("a timeout gives every rank an error that names the rank, block and step") {
  const VerifiedSchedule ring(
      parse_xml(to_xml(built_in("allreduce_ring", "full:2").schedule()), "ring.xml"));
  std::latch timed_out(1);
  const auto body = [&](Communicator& communicator) {
    const Plan plan = communicator.load(ring);
    Floats data(100'000);
    if (communicator.rank() == 1) timed_out.wait();
    CHECK(error_of<EnvironmentError>([&] { communicator.run(plan, data, data); }) ==
          "ring.xml:5: error: timed out after 0.05 s: rank 0, block 0, step 1 (rrcs input[1] -> "
          "input[1]) waits for a message from rank 1\n"
          "note: the last call of rank 0 is number 3, allreduce (sum of 100000 f32 elements per "
          "part, in place)\n"
          "note: the last call of rank 1 is number 2, load\n"
          "help: rank 1 has not reached this call");
    if (communicator.rank() == 0) timed_out.count_down();
  };
  Communicator::threads(2, body, {.timeout = std::chrono::milliseconds(50)});
}

TEST_CASE("a lost peer is reported at once, and the launcher rethrows the root cause") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:3");
  std::atomic<int> errors;
  const auto body = [&](Communicator& communicator) {
    const Plan plan = communicator.load(ring);
    Floats data(30'000);
    if (communicator.rank() == 2) throw ProgramError("the cause");
    const std::string error =
        error_of<EnvironmentError>([&] { communicator.run(plan, data, data); });
    CHECK(error == Containing("a peer is lost: rank "));
    CHECK(error == Containing("rank 2"));
    ++errors;
  };
  CHECK(error_of<ProgramError>([&] {
          Communicator::threads(3, body, {.timeout = std::chrono::hours(1)});
        }) == "error: the cause");
  CHECK(errors == 2);

  CHECK(error_of<EnvironmentError>([] {
          Communicator::threads(2, [](Communicator& communicator) {
            if (communicator.rank() == 0) communicator.barrier();
          });
        }) == "error: a peer is lost: rank 0 waits for rank 1 to make the same call");
}

}  // namespace
}  // namespace tutti::test
