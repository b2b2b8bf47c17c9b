// Checks the NVTX ranges, with a library that attaches to NVTX as a profiler does.
#include <tutti/tests/tools/command.h>

namespace tutti::test {
namespace {

TEST_CASE("a profiler sees each call as an NVTX range") {
  const Shell shell;
  shell.write("profiler.cpp", R"(
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <cstdio>

static nvtxDomainHandle_t create(const char* name) { return (nvtxDomainHandle_t)name; }
static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  return std::fprintf(stderr, "<%s %s", (const char*)domain, range->message.ascii);
}
static int pop(nvtxDomainHandle_t) { return std::fprintf(stderr, ">"); }

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  NvtxFunctionTable table;
  unsigned size;
  ((const NvtxExportTableCallbacks*)get_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create;
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
)");
  const CommandResult result =
      shell.script(TUTTI_CXX " -shared -fPIC -I$(dirname " TUTTI_PTXAS
                             ")/../include profiler.cpp -o profiler.so"
                             " && NVTX_INJECTION64_PATH=$PWD/profiler.so tensor_parallel_mlp 1");
  CHECK(result.out == Containing("<tutti broadcast><tutti allreduce>"));
}

}  // namespace
}  // namespace tutti::test
