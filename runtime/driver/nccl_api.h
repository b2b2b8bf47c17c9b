// The subset of NCCL's ABI that tutti calls. The library is loaded with dlopen at run time, so
// tutti builds and starts without NCCL. A test checks these declarations against nccl.h.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>
#include <tutti/runtime/options.h>

#include <array>

namespace tutti::nccl {

using Handle = ncclComm*;

// NOLINTBEGIN(performance-enum-size): NCCL's enums are ints
enum class Result : int { success = 0, in_progress = 7 };
enum class Type : int { i8, u8, i32, u32, i64, u64, f16, f32, f64, bf16, f8e4m3, f8e5m2 };
enum class Reduction : int { sum, prod, max, min, avg };
// NOLINTEND(performance-enum-size)

struct UniqueId {
  std::array<char, 128> bytes{};
};

/// NCCL 2.19, the first version in which a communicator cleans up its own finished groups.
inline constexpr int min_version = 21900;

/// ncclConfig_t in the layout of NCCL 2.14. Later versions use defaults for the missing fields.
struct Config {
  std::size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = 21400;
  int blocking = 0;
  // NCCL_CONFIG_UNDEF_INT. Later versions read this padding as their next field.
  int unset = INT32_MIN;
};

/// Pointers to NCCL's functions: `comm_abort` is ncclCommAbort, and so on.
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
  // The runtime never calls these. They are the baseline that the benchmarks compare tutti with.
  Result (*all_reduce)(const void*, void*, std::size_t, Type, Reduction, Handle, Stream);
  Result (*broadcast)(const void*, void*, std::size_t, Type, int, Handle, Stream);
  Result (*reduce)(const void*, void*, std::size_t, Type, Reduction, int, Handle, Stream);
  Result (*all_gather)(const void*, void*, std::size_t, Type, Handle, Stream);
  Result (*reduce_scatter)(const void*, void*, std::size_t, Type, Reduction, Handle, Stream);
};

/// Returns the functions of the NCCL that the process has already loaded, or else of libnccl.so.2.
/// Throws an EnvironmentError if NCCL is missing or too old.
TUTTI_PRIVATE_API const Api& api();

/// Throws an EnvironmentError, "NCCL cannot <action>: ...", unless `result` is `success` or
/// `in_progress`.
TUTTI_PRIVATE_API void check(Result result, std::string_view action);

}  // namespace tutti::nccl
