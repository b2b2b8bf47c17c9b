#include <tutti/tools/python/bindings.h>
#include <tutti/tools/python/caller.h>

#include <map>

namespace tutti::python {

SourceLocation caller() {
  // Keyed by the file name's object and the line. The GIL guards the map, which is never destroyed.
  static auto& lines = *new std::map<std::pair<PyObject*, int>, FileLocation>();

  PyFrameObject* frame = PyEval_GetFrame();
  if (frame == nullptr) return {};
  PyCodeObject* code = PyFrame_GetCode(frame);
  const nb::object code_owner = nb::steal(reinterpret_cast<PyObject*>(code));
  const std::pair key(code->co_filename, PyFrame_GetLineNumber(frame));
  auto found = lines.find(key);
  if (found == lines.end()) {
    // The reference is never released, so that no other name gets the same address.
    const nb::handle file = nb::handle(key.first).inc_ref();
    // An error's text must be valid UTF-8, which a file name need not be.
    const auto name = nb::cast<nb::bytes>(file.attr("encode")("utf-8", "backslashreplace"));
    found = lines.emplace(key, FileLocation(name.c_str(), key.second)).first;
  }
  return SourceLocation(&found->second);
}

}  // namespace tutti::python
