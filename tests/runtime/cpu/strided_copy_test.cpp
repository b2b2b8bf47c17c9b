// Tests the CPU's strided copies against a copy of one element at a time, and the bits of the
// casts.
#include <tutti/runtime/common/cast.h>
#include <tutti/runtime/cpu/strided_copy.h>
#include <tutti/tests/support/reference_copy.h>

#include <algorithm>
#include <memory>
#include <new>

namespace tutti::test {
namespace {

/// Returns a copy that starts at a cache line, and ends where its allocation does.
std::shared_ptr<std::byte> aligned_copy_of(std::span<const std::byte> bytes) {
  static constexpr std::align_val_t alignment{64};
  auto* data = static_cast<std::byte*>(::operator new(bytes.size(), alignment));
  std::copy_n(bytes.data(), bytes.size(), data);
  return {data, [](std::byte* address) { ::operator delete(address, alignment); }};
}

void check_on_every_instruction_set(const CopyBatch& batch) {
  const auto source = aligned_copy_of(batch.source());
  const std::vector<std::byte> initial = batch.initial_target();
  for (int set = 0; set <= static_cast<int>(cpu::best_instruction_set()); ++set) {
    INFO("set ", set);
    const auto target = aligned_copy_of(initial);
    cpu::copy_strided(batch.copies(source.get(), target.get()),
                      static_cast<cpu::InstructionSet>(set));
    CHECK(batch.find_error({target.get(), initial.size()}) == "");
  }
}

TEST_CASE("strided copies on the CPU match the reference, for random types and layouts") {
  for (int seed = 0; seed < trials(60); ++seed) {
    INFO("seed ", seed);
    Random random(seed);
    CopyBatch batch;
    for (const int max_elements : {4, 16, 16, 100, 100, 1000, 1000, 5000, 5000, 40'000})
      batch.add_random(random, max_elements);
    check_on_every_instruction_set(batch);
  }
}

TEST_CASE("strided copies on the CPU match the reference, for every cast") {
  Random random(1);
  check_on_every_instruction_set(every_cast_batch(random));
}

TEST_CASE("strided copies on the CPU transpose several tiles each way, for every element size") {
  using enum DataType;
  Random random(2);
  CopyBatch batch;
  for (const DataType type : {u8, bf16, f32, c64, c128})
    for (const bool is_aligned : {false, true})
      batch.add({{nullptr, 1, 300, type}, {nullptr, 320, 1, type}, 275, 291, is_aligned}, random,
                is_aligned);
  check_on_every_instruction_set(batch);
}

// The expected bits are those of PyTorch 2.16. element_test.cpp tests the values that are not NaN.
TEST_CASE("a cast gives PyTorch's bits for a NaN") {
  const auto f32 = [](std::uint32_t bits) { return std::bit_cast<float>(bits); };
  const auto f32_bits = [](auto from) { return std::bit_cast<std::uint32_t>(cast<float>(from)); };
  CHECK(cast<BFloat16>(f32(0xffa12345)).bits == 0x7fc0);
  CHECK(cast<BFloat16>(Half{0xfe00}).bits == 0x7fc0);
  CHECK(cast<Half>(f32(0x7fa12345)).bits == 0x7f09);
  CHECK(cast<Half>(BFloat16{0x7f81}).bits == 0x7e08);
  CHECK(cast<Half>(Float8E4M3{0xff}).bits == 0xff80);
  CHECK(cast<Half>(Float8E5M2{0xfd}).bits == 0xff00);
  CHECK(cast<Float8E4M3>(Half{0xfe00}).bits == 0xff);
  CHECK(cast<Float8E5M2>(f32(0x7f800001)).bits == 0x7f);
  CHECK(f32_bits(BFloat16{0x7f81}) == 0x7f810000);
  CHECK(f32_bits(Half{0x7c01}) == 0x7fc02000);
  CHECK(f32_bits(Float8E4M3{0x7f}) == 0x7ff00000);
  CHECK(f32_bits(Float8E5M2{0x7d}) == 0x7fe00000);
}

}  // namespace
}  // namespace tutti::test
