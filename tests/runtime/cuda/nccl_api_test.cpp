// Holds tutti's declarations of NCCL against NCCL's own, where it is installed.
#include <tutti/runtime/driver/nccl_api.h>
#include <tutti/tests/support/testing.h>

#if __has_include(<nccl.h>)
#include <nccl.h>

namespace tutti::nccl {
namespace {

/// A type of tutti's, as NCCL spells it.
template <class T>
struct Theirs : std::type_identity<T> {};
template <>
struct Theirs<Result> : std::type_identity<ncclResult_t> {};
template <>
struct Theirs<Type> : std::type_identity<ncclDataType_t> {};
template <>
struct Theirs<Reduction> : std::type_identity<ncclRedOp_t> {};
template <>
struct Theirs<UniqueId> : std::type_identity<ncclUniqueId> {};
template <>
struct Theirs<Config> : std::type_identity<ncclConfig_t> {};
template <class T>
struct Theirs<T*> : std::type_identity<typename Theirs<T>::type*> {};
template <class Returned, class... Arguments>
struct Theirs<Returned(Arguments...)>
    : std::type_identity<typename Theirs<Returned>::type(typename Theirs<Arguments>::type...)> {};

#define TUTTI_SAME(member, function) \
  static_assert(std::is_same_v<Theirs<decltype(Api::member)>::type, decltype(&(function))>)
TUTTI_SAME(get_version, ncclGetVersion);
TUTTI_SAME(get_error_string, ncclGetErrorString);
TUTTI_SAME(get_last_error, ncclGetLastError);
TUTTI_SAME(get_unique_id, ncclGetUniqueId);
TUTTI_SAME(comm_init_rank_config, ncclCommInitRankConfig);
TUTTI_SAME(comm_get_async_error, ncclCommGetAsyncError);
TUTTI_SAME(comm_count, ncclCommCount);
TUTTI_SAME(comm_user_rank, ncclCommUserRank);
TUTTI_SAME(comm_cu_device, ncclCommCuDevice);
TUTTI_SAME(comm_finalize, ncclCommFinalize);
TUTTI_SAME(comm_destroy, ncclCommDestroy);
TUTTI_SAME(comm_abort, ncclCommAbort);
TUTTI_SAME(group_start, ncclGroupStart);
TUTTI_SAME(group_end, ncclGroupEnd);
TUTTI_SAME(send, ncclSend);
TUTTI_SAME(recv, ncclRecv);
TUTTI_SAME(all_reduce, ncclAllReduce);
TUTTI_SAME(broadcast, ncclBroadcast);
TUTTI_SAME(reduce, ncclReduce);
TUTTI_SAME(all_gather, ncclAllGather);
TUTTI_SAME(reduce_scatter, ncclReduceScatter);

template <class Own, class Other>
bool are_alike(std::initializer_list<Own> own, std::initializer_list<Other> theirs) {
  return std::ranges::equal(
      own, theirs, [](Own a, Other b) { return static_cast<int>(a) == static_cast<int>(b); });
}

TEST_CASE("NCCL's header has the same numbers and layouts") {
  CHECK(are_alike({Result::success, Result::in_progress}, {ncclSuccess, ncclInProgress}));
  CHECK(are_alike({Type::i8, Type::u8, Type::i32, Type::u32, Type::i64, Type::u64, Type::f16,
                   Type::f32, Type::f64, Type::bf16},
                  {ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64, ncclFloat16,
                   ncclFloat32, ncclFloat64, ncclBfloat16}));
  CHECK(are_alike({Reduction::sum, Reduction::prod, Reduction::max, Reduction::min, Reduction::avg},
                  {ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg}));
  CHECK(sizeof(UniqueId) == sizeof(ncclUniqueId));
  const ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
  CHECK(Config().magic == theirs.magic);
  CHECK(Config().unset == theirs.cgaClusterSize);
  CHECK(offsetof(Config, version) == offsetof(ncclConfig_t, version));
  CHECK(offsetof(Config, blocking) == offsetof(ncclConfig_t, blocking));
  CHECK(offsetof(Config, unset) == offsetof(ncclConfig_t, cgaClusterSize));
}

}  // namespace
}  // namespace tutti::nccl
#else
TEST_CASE("NCCL's header has the same numbers and layouts") {
  MESSAGE("SKIPPED: there is no nccl.h");
}
#endif
