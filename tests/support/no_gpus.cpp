// The default gpu_configs(). The linker takes it from the static library only for a test program
// that does not define its own.
#include <tutti/tests/support/backend_config.h>

std::vector<tutti::test::BackendConfig> tutti::test::gpu_configs() { return {}; }
