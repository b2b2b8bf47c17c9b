#include <tutti/runtime/driver/nvtx.h>

#include <nvtx3/nvToolsExt.h>

namespace tutti {
namespace {

nvtxDomainHandle_t nvtx_domain = nullptr;  // Written once, under the guard of a static variable.

}  // namespace

bool NvtxRange::create_domain() { return (nvtx_domain = nvtxDomainCreateA("tutti")) != nullptr; }

void NvtxRange::push(const char* name) {
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = sizeof attributes;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  nvtxDomainRangePushEx(nvtx_domain, &attributes);
}

void NvtxRange::pop() { nvtxDomainRangePop(nvtx_domain); }

}  // namespace tutti
