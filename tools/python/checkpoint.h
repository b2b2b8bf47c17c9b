// Lets the checkpoint converter call tutti/_dcp, which reads and writes PyTorch's own structures.
#pragma once

#include <tutti/tools/checkpoint/dcp.h>
#include <tutti/tools/python/bindings.h>

namespace tutti::python {

/// Imports PyTorch at the first call. The calls take the GIL, but the destructor needs it held.
class PythonDcpCodec final : public checkpoint::DcpCodec {
 public:
  checkpoint::DcpContents read(const std::string& folder,
                               const std::function<void()>& poll) override;
  void finish(const std::string& folder, const std::string& shown_folder,
              const checkpoint::DcpContents& contents, const std::function<void()>& poll) override;

 private:
  nb::object source_ = nb::none();  // What `read` has found, for `finish`.
};

}  // namespace tutti::python
