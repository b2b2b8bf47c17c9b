// Correct MSCCL++ plans, in the notation of mscclpp_sketch.h. Together they use every operation.
#pragma once

#include <array>

namespace tutti::test::mscclpp_mutation {

inline constexpr std::array seed_sketches{
    // Puts, between relaxed and plain signals.
    R"(allgather ranks=3 o=3 inplace
       rank all
       tb; rlxsignal {1} {2}; rlxwait {1} {2}; nop
       put o{0} o{0} -> o{0}@{1} o{0}@{2}
       nop; signal {1} {2}; wait {1} {2})",
    // Reads of the peers' buffers.
    R"(reducescatter ranks=3 i=3 s=3
       rank all
       tb; signal {1} {2}; wait {1} {2}; nop
       get i{0}@{1} -> s{0}
       rre i{0} i{0}@{2} -> o0
       re o0 s{0} -> o0
       nop; signal {1} {2}; wait {1} {2})",
    // A group of three blocks, with barriers.
    R"(allreduce ranks=2 i=2 o=2 inplace
       rank all
       tb; signal {1}; wait {1}; barrier 0 3
       rres i{0} i{0}@{1} -> i{0} i{0}@{1} tbg=0/3
       barrier 0 3; signal {1}; wait {1}
       tb; barrier 0 3; rres i{0} i{0}@{1} -> i{0} i{0}@{1} tbg=1/3; barrier 0 3
       tb; barrier 0 3; rres i{0} i{0}@{1} -> i{0} i{0}@{1} tbg=2/3; barrier 0 3)",
    // Two groups, in which each block has its own channel.
    R"(alltoall ranks=2 i=2 o=2 s=1 inplace
       rank all
       tb; signal {1}; wait {1}; nop; put i{1} -> s0@{1} tbg=0/2
       nop; signal {1}; wait {1}; nop; copy s0 -> o{1} tbg=0/2
       tb; signal {1}.1; wait {1}.1; nop; put i{1} -> s0@{1} tbg=1/2
       nop; signal {1}.1; wait {1}.1; nop; copy s0 -> o{1} tbg=1/2)",
    // A pipeline of two stages, in which the first is at most two rounds ahead.
    R"(allreduce ranks=2 i=2 o=2 s=1
       rank all sem=0,2
       tb; signal {1}; wait {1}
       pipeline 32 1
       sem_acquire 1; nop; put i{1} -> s0@{1}; nop; signal {1}; wait {1}; sem_release 0
       end
       tb
       pipeline 32 1
       sem_acquire 0; nop; res i{0} s0 -> o{0} o{0}@{1}; sem_release 1
       end
       nop; signal {1}.1; wait {1}.1)",
    // A ring over ports.
    R"(allgather ranks=3 o=3
       rank all
       tb; port signal {2}; copy i0 -> o{0}; port wait {1}
       port pws i0 -> o{0}@{1}; port wait {2}
       port pwsf o{2} -> o{2}@{1}; port wait {2})",
    // A pipeline over a port, with separate signals and a flush.
    R"(reducescatter ranks=2 i=2 s=1 inplace
       rank all
       tb; port signal {1}; port wait {1}
       pipeline 48 1
       port put i{1} -> s0@{1}; port signal {1}; port wait {1}; nop; re o0 s0 -> o0
       end
       port flush {1} -> s0@{1})",
    // Packets with double scratch.
    R"(allreduce ranks=2 i=2 o=2 s=2 inplace ll double
       rank all
       tb; ppkt i{1} -> s0@{1}; respkt i{0} s0 -> i{0} s1@{1}; upkt s1 -> i{1})",
    // Packets with single scratch, and a group.
    R"(reducescatter ranks=2 i=2 s=1 ll
       rank all
       tb; signal {1}; wait {1}; barrier 0 2; ppkt i{1} -> s0@{1}
       repkt i{0} s0 -> o0 tbg=0/2
       tb; barrier 0 2; repkt i{0} s0 -> o0 tbg=1/2)",
    // Packets over a port, and forwarded over memory.
    R"(allgather ranks=3 o=3 s=3 inplace ll double
       rank all
       tb; cpkt i0 -> s0; nop; port ppkt s0 -> s1@{1}
       rppkt s1 -> s2@{1}; upkt s1 -> o{2}; upkt s2 -> o{1})",
    // Sums that are kept as packets, and forwarded over a port.
    R"(allreduce ranks=3 s=3 ll double
       rank 0
       tb; recspkt i0 s0 -> o0 s1 s0@1; upkt s2 -> o0
       rank 1
       tb; recpkt i0 s0 -> o0 s1
       tb; port rppkt s1 -> s2@0 s2@2
       rank 2
       tb; ppkt i0 -> s0@0; upkt s2 -> o0)",
    // Plain switch operations.
    R"(allreduce ranks=2 i=2 o=2 s=2
       rank all
       tb; signal {1}; wait {1}; nop; glres i{0}@* -> s{0}@*
       nop; gstore s{0} -> o{0}@*; nop; signal {1}; wait {1})",
    // Packets through a switch, which stores each rank's own packet again.
    R"(allgather ranks=2 o=2 s=2 ll double
       rank all
       tb; cpkt i0 -> s{0}; gstorepkt s{0} -> s{0}@*; upkt s{0} -> o{0}
       tb; upkt s{1} -> o{1})",
    // Two blocks that signal on one channel and compete for one semaphore.
    R"(allgather ranks=2 i=2 o=4
       rank 0
       tb; signal 1; wait 1; sem_release 0; sem_release 0; copy i0:2 -> o0:2; wait 1; wait 1
       tb; sem_acquire 0; nop; put i0 -> o0@1; nop; signal 1
       tb; sem_acquire 0; nop; put i1 -> o1@1; nop; signal 1
       rank 1
       tb; signal 0; copy i0:2 -> o2:2; wait 0; sem_release 0; sem_release 0; wait 0; wait 0
       tb; sem_acquire 0; nop; put i0 -> o2@0; nop; signal 0
       tb; sem_acquire 0; nop; put i1 -> o3@0; nop; signal 0)",
    // Two blocks that queue requests on one port, in either order.
    R"(alltoall ranks=2 i=2 o=2 s=1
       rank all
       tb; port signal {1}; port wait {1}; sem_release 0; sem_release 0
       port wait {1}; port wait {1}; nop; copy s0 -> o{1}
       tb; sem_acquire 0; port pwsf i{1} -> s0@{1} tbg=0/2
       tb; sem_acquire 0; port pwsf i{1} -> s0@{1} tbg=1/2
       copy i{0} -> o{0})",
    // Ranges of two chunks, in a group and in a pipeline.
    R"(allreduce ranks=2 i=2 o=2 s=4
       rank all
       tb; signal {1}; wait {1}; barrier 0 2; put i0:2 -> s0:2@{1} tbg=0/2; barrier 0 2
       signal {1}; wait {1}; nop
       pipeline 64 2; copy s0:2 -> s2:2; re i0:2 s2:2 -> o0:2; end
       tb; barrier 0 2; put i0:2 -> s0:2@{1} tbg=1/2; barrier 0 2)",
};

}  // namespace tutti::test::mscclpp_mutation
