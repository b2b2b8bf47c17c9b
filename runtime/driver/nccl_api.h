// The part of NCCL's binary interface that tutti calls. It is found at run time, so neither the
// build nor the command needs NCCL. The tests hold these declarations against nccl.h.
#pragma once

#include <tutti/dsl/error.h>
#include <tutti/runtime/options.h>

#include <array>

namespace tutti::nccl {

using Handle = ncclComm*;

// NOLINTBEGIN(performance-enum-size): NCCL's are ints
enum class Result : int { success = 0, in_progress = 7 };
enum class Type : int { i8, u8, i32, u32, i64, u64, f16, f32, f64, bf16 };
enum class Reduction : int { sum, prod, max, min, avg };
// NOLINTEND(performance-enum-size)

struct UniqueId {
  std::array<char, 128> bytes{};
};

inline constexpr int oldest_version =
    21900;  // the first whose communicator collects its own groups

/// As NCCL 2.14 has it. Later ones fill in the rest.
struct Config {
  std::size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = 21400;
  int blocking = 0;
  int unset = INT32_MIN;  // they read the padding as their next field
};

struct Api {
  Result (*get_version)(int*);
  const char* (*get_error_string)(Result);
  const char* (*get_last_error)(Handle);
  Result (*get_unique_id)(UniqueId*);
  Result (*comm_init_rank_config)(Handle*, int, UniqueId, int, Config*);
  Result (*comm_get_async_error)(Handle, Result*);
  Result (*comm_count)(Handle, int*);
  Result (*comm_user_rank)(Handle, int*);
  Result (*comm_cu_device)(Handle, int*);
  Result (*comm_finalize)(Handle);
  Result (*comm_destroy)(Handle);
  Result (*comm_abort)(Handle);
  Result (*group_start)();
  Result (*group_end)();
  Result (*send)(const void*, std::size_t, Type, int, Handle, Stream);
  Result (*recv)(void*, std::size_t, Type, int, Handle, Stream);
  // Only a benchmark calls these.
  Result (*all_reduce)(const void*, void*, std::size_t, Type, Reduction, Handle, Stream);
  Result (*broadcast)(const void*, void*, std::size_t, Type, int, Handle, Stream);
  Result (*reduce)(const void*, void*, std::size_t, Type, Reduction, int, Handle, Stream);
  Result (*all_gather)(const void*, void*, std::size_t, Type, Handle, Stream);
  Result (*reduce_scatter)(const void*, void*, std::size_t, Type, Reduction, Handle, Stream);
};

/// The NCCL that the process has, or else libnccl.so.2. Throws an EnvironmentError if there is
/// none.
const Api& api();

/// "NCCL cannot send: ...". A call that is in progress has not failed.
void check(Result result, std::string_view action);

}  // namespace tutti::nccl
