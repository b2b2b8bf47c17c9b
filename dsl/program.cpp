#include <tutti/dsl/program.h>
#include <tutti/dsl/recorder.h>
#include <tutti/dsl/support/text.h>

#include <utility>

namespace tutti {
namespace {

void require_valid_name(std::string_view name, SourceLocation where) {
  if (const std::optional<std::string> error = find_name_error(name)) require(false, *error, where);
}

}  // namespace

Program::Program(const Collective& collective, SourceLocation where)
    : recorder_(std::make_shared<Recorder>(collective, where)) {
  require_valid_name(collective.name(), where);
  collective.has_program_.is_set = true;
}

const Collective& Program::collective() const { return graph().collective; }

Buffer Program::input() const { return {recorder_, input_buffer}; }

Buffer Program::output() const { return {recorder_, output_buffer}; }

Buffer Program::scratch(std::string_view name, SourceLocation where) {
  require_valid_name(name, where);
  return {recorder_, recorder_->scratch(name, where)};
}

void Program::phase(std::string label) { recorder_->graph().phases.push_back(std::move(label)); }

void Program::defaults(const CompileOptions& options, SourceLocation where) {
  require_valid_name(options.name.value_or(""), where);
  recorder_->graph().defaults = options;
}

const CompileOptions& Program::defaults() const { return graph().defaults; }

const ChunkGraph& Program::graph() const { return recorder_->graph(); }

Program Program::clone() const { return Program(std::make_shared<Recorder>(*recorder_)); }

}  // namespace tutti
