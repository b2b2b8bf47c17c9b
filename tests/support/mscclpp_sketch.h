// Builds MSCCL++ plans for tests from a short text notation (a "sketch").
#pragma once

#include <tutti/compiler/mscclpp/plan.h>

#include <string_view>

namespace tutti::test {

/// Parses a sketch as the file "x.json", without verifying it. Each rank, block and operation gets
/// the number of its line, not counting leading blank lines. A ";" separates operations that share
/// a line. A sketch names peers directly; the lists of channels and remote buffers are derived in
/// order of first use, and each channel gets its far end. For example:
///
///   allgather ranks=2 i=1 o=2 inplace
///   rank all
///   tb
///   signal {1}; wait {1}; nop
///   put o{0} -> o{0}@{1}
///   nop; signal {1}; wait {1}
///
/// The first line has the collective, `ranks=`, and any of: the chunk counts `i=`, `o=` (both 1 by
/// default) and `s=` (0); `alignment=`, `threads=`, `min=` and `max=`; and the flags `inplace`,
/// `ll`, `double` (scratch) and `reuse`. The other lines are:
///
///   rank 0 2 s=4 sem=0,1      The lines up to the next `rank` go to these ranks, or to `all`. Sets
///                             chunk counts and the semaphores' initial values. In those lines, {k}
///                             is (rank + k) % ranks. A rank that is named again is continued.
///   tb                        Starts a block.
///   re i0 s1 -> o0            An operation on data: sources, then destinations.
///   copy i0:2 -> o0:2 tbg=1/3 Ranges of 2 chunks, and share 1 of 3.
///   put i0 -> s0@1            A range of rank 1, over memory.
///   port pws i0 -> s0@1       Over a port. "@1.2" selects port channel 2 of those to rank 1.
///   gstore i0 -> o0@*         A switch range on all ranks. "@*0,2" is on ranks 0 and 2.
///   signal 1 2 2.1            Memory channel 0 to ranks 1 and 2, and channel 1 to rank 2.
///   port wait 1               The same for port channels.
///   port flush 1 -> s0@1      A flush with one entry in `dst_buff`.
///   sem_acquire 0 1           Semaphores. Those that `sem=` does not list start at 0.
///   barrier 0 2               The id and the number of blocks.
///   pipeline 32 1             The unit size and the number of chunks. It extends to `end`.
mscclpp::Plan sketch_plan(std::string_view text);

}  // namespace tutti::test
