// Backend configurations that run on fake CUDA.
#pragma once

#include <tutti/tests/fake_cuda/fake_cuda.h>
#include <tutti/tests/support/backend_config.h>

namespace tutti::test {

#ifdef __SANITIZE_THREAD__
inline constexpr bool has_thread_sanitizer = true;
#else
inline constexpr bool has_thread_sanitizer = false;
#endif

/// Returns `config` with a launcher that installs a fresh fake CUDA for each run, and checks that
/// the run ends with no violation or leak.
BackendConfig on_fake_cuda(BackendConfig config, const fake_cuda::Settings& settings = {});

/// Tests the wraparound of LL flags, which on fake CUDA repeat every 32 iterations. Replays a CUDA
/// graph of one long broadcast and 31 short ones, so each long broadcast has the same flag as the
/// one before it. Throws if the receiver accepts a packet left over from that earlier broadcast.
/// `comm` must have two ranks, with `max_blocks` set to 1.
void replay_across_flag_cycles(Communicator& comm);

}  // namespace tutti::test
