#include <tutti/dsl/program.h>
#include <tutti/dsl/recorder.h>

#include <utility>

namespace tutti {

Program::Program(Collective collective, SourceLocation where)
    : recorder_(std::make_shared<Recorder>(std::move(collective), where)) {}

const Collective& Program::collective() const { return graph().collective; }

Buffer Program::input() const { return {recorder_, input_buffer}; }

Buffer Program::output() const { return {recorder_, output_buffer}; }

Buffer Program::scratch(std::string_view name, SourceLocation where) {
  return {recorder_, recorder_->scratch(name, where)};
}

void Program::phase(std::string label) { recorder_->graph().phases.push_back(std::move(label)); }

void Program::defaults(const CompileOptions& options) { recorder_->graph().defaults = options; }

const CompileOptions& Program::defaults() const { return graph().defaults; }

const ChunkGraph& Program::graph() const { return recorder_->graph(); }

Program Program::clone() const { return Program(std::make_shared<Recorder>(*recorder_)); }

}  // namespace tutti
