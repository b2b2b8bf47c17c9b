#include <tutti/runtime/driver/nccl_api.h>

#include <dlfcn.h>
#include <fmt/core.h>

namespace tutti::nccl {
namespace {

void* find_nccl_library() {
  if (::dlsym(RTLD_DEFAULT, "ncclSend") != nullptr) return RTLD_DEFAULT;
  if (void* library = ::dlopen("libnccl.so.2", RTLD_NOW)) return library;
  throw EnvironmentError(
      fmt::format("cannot load NCCL: {}", ::dlerror()),  // NOLINT(concurrency-mt-unsafe)
      "install it, or put the folder of libnccl.so.2 in LD_LIBRARY_PATH");
}

Api load_nccl_api() {
  constexpr const char* hint = "use NCCL 2.19 or later";
  void* library = find_nccl_library();
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(::dlsym(library, name));
    if (function == nullptr) throw EnvironmentError(fmt::format("this NCCL has no {}", name), hint);
  };
  Api nccl{};
  bind(nccl.get_version, "ncclGetVersion");
  if (int version = 0; nccl.get_version(&version) != Result::success || version < min_version)
    throw EnvironmentError(fmt::format("this NCCL is too old: its version code is {}", version),
                           hint);
  bind(nccl.get_error_string, "ncclGetErrorString");
  bind(nccl.get_last_error, "ncclGetLastError");
  bind(nccl.get_unique_id, "ncclGetUniqueId");
  bind(nccl.comm_init_rank_config, "ncclCommInitRankConfig");
  bind(nccl.comm_get_async_error, "ncclCommGetAsyncError");
  bind(nccl.comm_count, "ncclCommCount");
  bind(nccl.comm_user_rank, "ncclCommUserRank");
  bind(nccl.comm_cu_device, "ncclCommCuDevice");
  bind(nccl.comm_finalize, "ncclCommFinalize");
  bind(nccl.comm_destroy, "ncclCommDestroy");
  bind(nccl.comm_abort, "ncclCommAbort");
  bind(nccl.group_start, "ncclGroupStart");
  bind(nccl.group_end, "ncclGroupEnd");
  bind(nccl.send, "ncclSend");
  bind(nccl.recv, "ncclRecv");
  bind(nccl.all_reduce, "ncclAllReduce");
  bind(nccl.broadcast, "ncclBroadcast");
  bind(nccl.reduce, "ncclReduce");
  bind(nccl.all_gather, "ncclAllGather");
  bind(nccl.reduce_scatter, "ncclReduceScatter");
  return nccl;
}

}  // namespace

const Api& api() {
  static const Api nccl = load_nccl_api();
  return nccl;
}

void check(Result result, std::string_view action) {
  if (result == Result::success || result == Result::in_progress) return;
  const std::string_view detail = api().get_last_error(nullptr);
  throw EnvironmentError(fmt::format("NCCL cannot {}: {}{}{}", action,
                                     api().get_error_string(result), detail.empty() ? "" : ": ",
                                     detail));
}

}  // namespace tutti::nccl
