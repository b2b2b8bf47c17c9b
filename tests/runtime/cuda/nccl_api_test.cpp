// Compares tutti's declarations of the NCCL API with nccl.h, if that header is installed.
#include <tutti/runtime/driver/nccl_api.h>
#include <tutti/tests/support/testing.h>

#if __has_include(<nccl.h>)
#include <nccl.h>

namespace tutti::nccl {
namespace {

/// Maps a type in tutti's declarations to the corresponding type in nccl.h.
template <class T>
struct NcclType : std::type_identity<T> {};
template <>
struct NcclType<Result> : std::type_identity<ncclResult_t> {};
template <>
struct NcclType<Type> : std::type_identity<ncclDataType_t> {};
template <>
struct NcclType<Reduction> : std::type_identity<ncclRedOp_t> {};
template <>
struct NcclType<UniqueId> : std::type_identity<ncclUniqueId> {};
template <>
struct NcclType<Config> : std::type_identity<ncclConfig_t> {};
template <class T>
struct NcclType<T*> : std::type_identity<typename NcclType<T>::type*> {};
template <class Returned, class... Arguments>
struct NcclType<Returned(Arguments...)>
    : std::type_identity<typename NcclType<Returned>::type(typename NcclType<Arguments>::type...)> {
};

#define TUTTI_CHECK_SIGNATURE(member, function) \
  static_assert(std::is_same_v<NcclType<decltype(Api::member)>::type, decltype(&(function))>)
TUTTI_CHECK_SIGNATURE(get_version, ncclGetVersion);
TUTTI_CHECK_SIGNATURE(get_error_string, ncclGetErrorString);
TUTTI_CHECK_SIGNATURE(get_last_error, ncclGetLastError);
TUTTI_CHECK_SIGNATURE(get_unique_id, ncclGetUniqueId);
TUTTI_CHECK_SIGNATURE(comm_init_rank_config, ncclCommInitRankConfig);
TUTTI_CHECK_SIGNATURE(comm_get_async_error, ncclCommGetAsyncError);
TUTTI_CHECK_SIGNATURE(comm_count, ncclCommCount);
TUTTI_CHECK_SIGNATURE(comm_user_rank, ncclCommUserRank);
TUTTI_CHECK_SIGNATURE(comm_cu_device, ncclCommCuDevice);
TUTTI_CHECK_SIGNATURE(comm_finalize, ncclCommFinalize);
TUTTI_CHECK_SIGNATURE(comm_destroy, ncclCommDestroy);
TUTTI_CHECK_SIGNATURE(comm_abort, ncclCommAbort);
TUTTI_CHECK_SIGNATURE(group_start, ncclGroupStart);
TUTTI_CHECK_SIGNATURE(group_end, ncclGroupEnd);
TUTTI_CHECK_SIGNATURE(send, ncclSend);
TUTTI_CHECK_SIGNATURE(recv, ncclRecv);
TUTTI_CHECK_SIGNATURE(all_reduce, ncclAllReduce);
TUTTI_CHECK_SIGNATURE(broadcast, ncclBroadcast);
TUTTI_CHECK_SIGNATURE(reduce, ncclReduce);
TUTTI_CHECK_SIGNATURE(all_gather, ncclAllGather);
TUTTI_CHECK_SIGNATURE(reduce_scatter, ncclReduceScatter);

template <class Own, class Other>
bool have_same_values(std::initializer_list<Own> own, std::initializer_list<Other> official) {
  return std::ranges::equal(
      own, official, [](Own a, Other b) { return static_cast<int>(a) == static_cast<int>(b); });
}

TEST_CASE("tutti's NCCL declarations match the constants and layouts of nccl.h") {
  CHECK(have_same_values({Result::success, Result::in_progress}, {ncclSuccess, ncclInProgress}));
  CHECK(have_same_values({Type::i8, Type::u8, Type::i32, Type::u32, Type::i64, Type::u64, Type::f16,
                          Type::f32, Type::f64, Type::bf16},
                         {ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64,
                          ncclFloat16, ncclFloat32, ncclFloat64, ncclBfloat16}));
#if NCCL_VERSION_CODE >= 22400
  CHECK(have_same_values({Type::f8e4m3, Type::f8e5m2}, {ncclFloat8e4m3, ncclFloat8e5m2}));
#endif
  CHECK(have_same_values(
      {Reduction::sum, Reduction::prod, Reduction::max, Reduction::min, Reduction::avg},
      {ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg}));
  CHECK(sizeof(UniqueId) == sizeof(ncclUniqueId));
  const ncclConfig_t official = NCCL_CONFIG_INITIALIZER;
  CHECK(Config().magic == official.magic);
  CHECK(Config().unset == official.cgaClusterSize);
  CHECK(offsetof(Config, version) == offsetof(ncclConfig_t, version));
  CHECK(offsetof(Config, blocking) == offsetof(ncclConfig_t, blocking));
  CHECK(offsetof(Config, unset) == offsetof(ncclConfig_t, cgaClusterSize));
}

}  // namespace
}  // namespace tutti::nccl
#else
TEST_CASE("tutti's NCCL declarations match the constants and layouts of nccl.h") {
  MESSAGE("SKIPPED: there is no nccl.h");
}
#endif
