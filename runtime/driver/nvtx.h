// Shows tutti's calls in profilers such as Nsight Systems, as NVTX ranges in the domain "tutti".
#pragma once

namespace tutti {

/// A range that lasts until the end of the scope. It does nothing unless a profiler is attached, or
/// if tutti was built without CUDA. `name` must be a string literal.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name) {
    if (is_enabled()) push(name);
  }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() {
    if (is_enabled()) pop();
  }

 private:
  static bool is_enabled() {
    static const bool has_profiler = create_domain();
    return has_profiler;
  }

  /// Returns false if no profiler is attached.
  static bool create_domain();
  static void push(const char* name);
  static void pop();
};

}  // namespace tutti
