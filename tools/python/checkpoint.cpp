// Binds the checkpoint converter.
#include <tutti/dsl/support/files.h>
#include <tutti/tools/checkpoint/convert.h>
#include <tutti/tools/cli/reports/checkpoint_report.h>
#include <tutti/tools/python/checkpoint.h>

#include <nlohmann/json.hpp>

#include <chrono>

namespace tutti::python {
namespace {

/// As `Chunk` and `Tensor` in tutti/_dcp/contents.py.
using ChunkTuple = std::tuple<Sizes, Sizes, int, int, std::int64_t, Sizes>;
using TensorTuple = std::tuple<std::string, std::string, int, Sizes, std::vector<ChunkTuple>>;

/// A mesh, with pairs of a glob and its placements, or with the path of a rules file.
using ShardingTuple =
    std::pair<std::string, std::variant<std::vector<std::pair<std::string, std::string>>, Path>>;

nb::module_ import_dcp_module() {
  try {
    return nb::module_::import_("tutti._dcp");
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    throw EnvironmentError(
        std::string("a PyTorch checkpoint needs PyTorch: ") + nb::str(error.value()).c_str(),
        "install it with `pip install torch`");
  }
}

/// Calls a function of tutti._dcp. A FileError, which names a file in `folder`, becomes one of
/// tutti's errors. `action` is what could not be done to the file, if the error has an errno.
template <class... Arguments>
nb::object call_dcp(const char* function, std::string_view action, const std::string& folder,
                    const Arguments&... arguments) {
  const nb::module_ dcp = import_dcp_module();
  try {
    return dcp.attr(function)(arguments...);
  } catch (const nb::python_error& error) {
    if (!error.matches(dcp.attr("FileError"))) throw;
    const auto [name, code, message, help] =
        nb::cast<std::tuple<Path, int, std::string, std::string>>(error.value().attr("args"));
    const std::string path = folder / name;
    if (code != 0) throw_file_error(action, path, code);
    throw UsageError(Diagnostic{.place = FileLocation(path), .message = message, .help = help});
  }
}

std::optional<checkpoint::Sharding> to_sharding(const std::optional<ShardingTuple>& tuple) {
  if (!tuple) return std::nullopt;
  checkpoint::Sharding sharding{Mesh::parse(tuple->first)};
  if (const Path* file = std::get_if<Path>(&tuple->second))
    sharding.rules = checkpoint::read_rules(*file);
  else
    for (const auto& [glob, placements] : std::get<0>(tuple->second))
      sharding.rules.push_back(checkpoint::make_rule(glob, placements));
  return sharding;
}

/// Returns a callback that handles Python's signals and calls `progress`. It takes the GIL only a
/// few times a second, and for the first and the last bytes.
checkpoint::ProgressCallback report_to(const std::optional<nb::callable>& progress) {
  using Clock = std::chrono::steady_clock;
  return [&progress, next = Clock::time_point(), reported = std::int64_t{0}](
             std::int64_t done, std::int64_t total) mutable {
    const bool is_new = done != reported;
    const bool is_first_or_last = is_new && (reported == 0 || done == total);
    if (Clock::now() < next && !is_first_or_last) return;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (progress && is_new) (*progress)(done, total);
    reported = done;
    next = Clock::now() + std::chrono::milliseconds(100);
  };
}

std::pair<std::string, std::string> reshard_checkpoint(
    const Path& input, const std::optional<Path>& output, const std::optional<std::string>& format,
    const std::optional<ShardingTuple>& source, const std::optional<ShardingTuple>& target,
    const std::optional<Size>& max_shard_size, bool assumes_equal_replicas, bool is_dry_run,
    const std::optional<nb::callable>& progress) {
  PythonDcpCodec dcp;
  checkpoint::ConversionOptions options{
      .input = input,
      .output = output,
      .source = to_sharding(source),
      .target = to_sharding(target),
      .max_shard_bytes = to_bytes("max_shard_size", max_shard_size),
      .compares_replicas = !assumes_equal_replicas,
      .is_dry_run = is_dry_run,
      .progress = report_to(progress),
      .dcp = &dcp};
  if (format)
    options.format =
        parse_enum<checkpoint::OutputFormat>(checkpoint::output_format_names, *format, "format");
  const nb::gil_scoped_release released;
  const checkpoint::ConversionResult result = checkpoint::convert_checkpoint(options);
  return {cli::describe_conversion(result), cli::to_line(cli::to_json(result))};
}

}  // namespace

checkpoint::DcpContents PythonDcpCodec::read(const std::string& folder,
                                             const std::function<void()>& poll) {
  const nb::gil_scoped_acquire gil;
  source_ = call_dcp("Source", "read", folder, Path(folder));
  checkpoint::DcpContents contents{
      .other_values = nb::cast<std::vector<std::string>>(source_.attr("other_values"))};
  for (const Path& name : nb::cast<std::vector<Path>>(source_.attr("files")))
    contents.files.push_back(folder / name);
  const nb::object callback = nb::cpp_function([&] { poll(); });
  for (const nb::handle key : source_.attr("tensor_names")) {
    const auto [name, type, bits, shape, chunks] =
        nb::cast<TensorTuple>(call_dcp("read_tensor", "read", folder, source_, key, callback));
    contents.tensors.push_back({name, {type, bits}, shape});
    for (const ChunkTuple& chunk : chunks)
      contents.tensors.back().chunks.push_back(std::apply(
          [](const auto&... fields) { return checkpoint::StoredChunk{fields...}; }, chunk));
  }
  return contents;
}

void PythonDcpCodec::finish(const std::string& folder, const std::string& shown_folder,
                            const checkpoint::DcpContents& contents,
                            const std::function<void()>& poll) {
  const nb::gil_scoped_acquire gil;
  nb::list tensors;
  for (const auto& [name, type, shape, chunks] : contents.tensors) {
    std::vector<ChunkTuple> tuples;
    for (const checkpoint::StoredChunk& chunk : chunks)
      tuples.emplace_back(chunk.start, chunk.shape, chunk.rank, chunk.file, chunk.offset,
                          chunk.strides);
    tensors.append(TensorTuple{name, type.name, type.bits, shape, tuples});
  }
  call_dcp("finish", "write", shown_folder, Path(folder), contents.files, tensors, source_,
           nb::cpp_function([&] { poll(); }));
}

void bind_checkpoint(nb::module_& module) {
  module.def("reshard_checkpoint", reshard_checkpoint, "input"_a, "output"_a, "format"_a,
             "source"_a, "target"_a, "max_shard_size"_a, "assume_equal_replicas"_a, "dry_run"_a,
             "progress"_a);
}

}  // namespace tutti::python
