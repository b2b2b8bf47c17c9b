// tutti generates every string in the trace, so none needs JSON escaping.
#include <tutti/compiler/simulate/trace.h>

#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <utility>

namespace tutti {
namespace {

class TraceWriter {
 public:
  TraceWriter(const StepGraph& step_graph, const Sink& sink)
      : step_graph_(step_graph), sink_(sink) {}

  void write(const Prediction& prediction) {
    text_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
    add(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"critical path"}}}})",
        path_process);
    name_tracks();
    for (const Span& span : prediction.path.spans)
      add_span(span, step_graph_.describe(span.step), {path_process, path_process});
    for (const Span& span : prediction.spans) {
      const StepGraph::Node& node = step_graph_.nodes[span.step];
      add_span(span, to_string(*node.step), track_of(node.block));
      if (node.sender != none) add_arrow(R"("ph":"f","bp":"e")", span, span.step);
      if (node.receiver != none) add_arrow(R"("ph":"s")", span, node.receiver);
    }
    sink_(text_ + "\n]}\n");
  }

 private:
  struct Track {
    int process;
    int thread;
  };

  static constexpr int path_process = 1;

  /// Perfetto needs thread ids that are unique across processes, and reserves id 0 for the OS
  /// kernel.
  Track track_of(int block) const {
    const int first = path_process + 1;
    return {first + step_graph_.blocks[block].rank, first + length(step_graph_.gpus) + block};
  }

  /// Rounds to whole nanoseconds, so that consecutive spans meet exactly and never overlap.
  static double rounded(double time) { return std::round(time * 1e3) / 1e3; }

  template <class... Values>
  void add(fmt::format_string<Values...> format, Values&&... values) {
    constexpr std::size_t flush_bytes = 1 << 16;
    text_ += std::exchange(separator_, ",\n");
    fmt::format_to(std::back_inserter(text_), format, std::forward<Values>(values)...);
    if (text_.size() >= flush_bytes) sink_(std::exchange(text_, {}));
  }

  void name_tracks() {
    for (int number = 0; number < length(step_graph_.blocks); ++number) {
      const StepGraph::Block& block = step_graph_.blocks[number];
      const Track track = track_of(number);
      if (number == step_graph_.first_blocks[block.rank])
        add(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"rank {}"}}}})",
            track.process, block.rank);
      add(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"block {}"}}}})",
          track.process, track.thread, block.source->id);
    }
  }

  void add_span(const Span& span, const std::string& label, Track track) {
    add(R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},)"
        R"("args":{{"pass":{},"line":{}}}}})",
        label, track.process, track.thread, rounded(span.start),
        rounded(span.end) - rounded(span.start), span.iteration, step_graph_.step(span.step).line);
  }

  /// Adds one end of the flow arrow that leads to step `receiver`, at the start of `span`. `end`
  /// holds the JSON fields that say which end it is.
  void add_arrow(std::string_view end, const Span& span, int receiver) {
    const Track track = track_of(step_graph_.nodes[span.step].block);
    add(R"({{{},"name":"message","cat":"message","id":{},"pid":{},"tid":{},"ts":{:.3f}}})", end,
        std::ssize(step_graph_.nodes) * span.iteration + receiver, track.process, track.thread,
        rounded(span.start));
  }

  const StepGraph& step_graph_;
  const Sink& sink_;
  std::string text_;
  const char* separator_ = "\n";
};

}  // namespace

void write_trace(const StepGraph& step_graph, const Prediction& prediction, const Sink& sink) {
  TraceWriter(step_graph, sink).write(prediction);
}

}  // namespace tutti
