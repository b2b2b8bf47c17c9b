// The linker takes this only for a test program that has no machines of its own.
#include <tutti/tests/support/runs.h>

std::vector<tutti::test::Machine> tutti::test::gpu_machines() { return {}; }
