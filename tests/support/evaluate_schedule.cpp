#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/common/element.h>
#include <tutti/tests/support/evaluate_schedule.h>

#include <cstring>
#include <deque>
#include <map>
#include <tuple>

namespace tutti::test {
namespace {

template <class T>
class ScheduleInterpreter {
 public:
  ScheduleInterpreter(const Schedule& schedule, const Collective& collective,
                      const Workload& workload)
      : schedule_(schedule), collective_(collective), workload_(workload) {}

  void write_input(int rank, const Bytes& bytes) {
    for (std::size_t element = 0; element < bytes.size() / sizeof(T); ++element) {
      const auto [index, position] = locate(element);
      Chunk& values = chunk(rank, {BufferKind::input, index}, 0);
      values.resize(position + 1);
      std::memcpy(&values[position], &bytes[element * sizeof(T)], sizeof(T));
    }
  }

  void run() {
    for (bool made_progress = true; made_progress;) {
      made_progress = false;
      for (const Gpu& gpu : schedule_.gpus)
        for (const ThreadBlock& block : gpu.blocks)
          while (try_step(gpu.id, block)) made_progress = true;
    }
  }

  Bytes read_output(int rank) {
    const std::size_t elements = collective_.parts(rank).output * workload_.part_count;
    Bytes bytes(elements * sizeof(T));
    for (std::size_t element = 0; element < elements; ++element) {
      const auto [index, position] = locate(element);
      const std::optional<Sources> sources = collective_.sources(rank, index);
      if (!sources) continue;
      int contributions = 0;
      for (const Source& source : *sources) contributions += source.ranks;
      T value = contributions == 0 ? identity<T>(workload_.op)
                                   : chunk(rank, {BufferKind::output, index}, 0).at(position);
      if (workload_.op == Op::avg && contributions > 1) value = divide(value, contributions);
      std::memcpy(&bytes[element * sizeof(T)], &value, sizeof(T));
    }
    return bytes;
  }

 private:
  using Chunk = std::vector<T>;

  /// Returns the index of the chunk that holds a buffer element, and the element's position in that
  /// chunk. A part is cut into equal chunks. If elements are left over at its end, the k-th of them
  /// becomes the last element of chunk k.
  std::pair<int, std::size_t> locate(std::size_t element) const {
    const std::size_t chunks = collective_.config().chunks;
    const std::size_t base_size = workload_.part_count / chunks;
    const std::size_t first = element / workload_.part_count * chunks;
    const std::size_t in_part = element % workload_.part_count;
    if (in_part >= base_size * chunks)
      return {static_cast<int>(first + in_part - base_size * chunks), base_size};
    return {static_cast<int>(first + in_part / base_size), in_part % base_size};
  }

  Chunk& chunk(int rank, Address address, int chunk_offset) {
    int index = address.offset + chunk_offset;
    if (address.buffer == BufferKind::scratch || !collective_.in_place())
      return chunks_[{rank, address.buffer, index}];
    index += address.buffer == BufferKind::input ? collective_.input_offset(rank)
                                                 : collective_.output_offset(rank);
    return chunks_[{rank, BufferKind::input, index}];
  }

  /// Reduces element by element, truncating to the shorter chunk. In a verified schedule, chunks of
  /// different lengths are reduced together only if the result reaches no output.
  Chunk reduce(Chunk a, const Chunk& b) const {
    a.resize(std::min(a.size(), b.size()));
    with_op<T>(workload_.op, [&](auto op) {
      for (std::size_t i = 0; i < a.size(); ++i) a[i] = combine<decltype(op)::value>(a[i], b[i]);
    });
    return a;
  }

  /// Runs the block's next step. Returns false if the block has finished or the step must wait.
  bool try_step(int rank, const ThreadBlock& block) {
    int& done = steps_done_[{rank, block.id}];
    if (done == length(block.steps)) return false;
    const Step& step = block.steps[done];
    std::deque<Chunk>& in = fifos_[{block.recv_peer.value_or(none), rank, block.channel}];
    if (step.after && steps_done_[{rank, step.after->block}] <= step.after->position) return false;
    if (receives(step.type) && length(in) < step.count) return false;

    for (int i = 0; step.type != StepType::nop && i < step.count; ++i) {
      Chunk value = receives(step.type) ? in.front() : chunk(rank, step.src, i);
      if (receives(step.type)) in.pop_front();
      if (reduces(step.type))
        value = reduce(value, chunk(rank, receives(step.type) ? step.src : step.dst, i));
      if (writes_dst(step.type)) chunk(rank, step.dst, i) = value;
      if (sends(step.type))
        fifos_[{rank, block.send_peer.value_or(none), block.channel}].push_back(value);
    }
    ++done;
    return true;
  }

  const Schedule& schedule_;
  const Collective& collective_;
  Workload workload_;
  std::map<std::tuple<int, BufferKind, int>, Chunk> chunks_;
  // Keyed by sender, receiver and channel.
  std::map<std::tuple<int, int, int>, std::deque<Chunk>> fifos_;
  std::map<std::pair<int, int>, int> steps_done_;  // Keyed by rank and thread block.
};

std::vector<Bytes> evaluate_real(const VerifiedSchedule& schedule, bool in_place,
                                 const Workload& workload, const std::vector<Bytes>& inputs) {
  const Collective collective = schedule.collective(in_place);
  return with_element(workload.type, [&]<class T>(T) {
    ScheduleInterpreter<T> interpreter(schedule.schedule(), collective, workload);
    for (int rank = 0; rank < length(inputs); ++rank) interpreter.write_input(rank, inputs[rank]);
    interpreter.run();
    std::vector<Bytes> outputs(inputs.size());
    for (int rank = 0; rank < length(inputs); ++rank) outputs[rank] = interpreter.read_output(rank);
    return outputs;
  });
}

}  // namespace

std::vector<Bytes> evaluate_schedule(const VerifiedSchedule& schedule, bool in_place,
                                     const Workload& workload, const std::vector<Bytes>& inputs) {
  if (!is_complex(workload.type)) return evaluate_real(schedule, in_place, workload, inputs);
  // Evaluate the real parts and the imaginary parts separately.
  const Workload real{component_type(workload.type), workload.op, workload.part_count};
  const std::size_t size = size_of(real.type);
  std::vector<Bytes> outputs(inputs.size());
  for (const std::size_t first : {std::size_t{0}, size}) {
    std::vector<Bytes> components(inputs.size());
    for (std::size_t rank = 0; rank < inputs.size(); ++rank)
      for (std::size_t i = 0; i < inputs[rank].size() / 2; ++i)
        components[rank].push_back(inputs[rank][first + i + i / size * size]);
    components = evaluate_real(schedule, in_place, real, components);
    for (std::size_t rank = 0; rank < inputs.size(); ++rank) {
      outputs[rank].resize(2 * components[rank].size());
      for (std::size_t i = 0; i < components[rank].size(); ++i)
        outputs[rank][first + i + i / size * size] = components[rank][i];
    }
  }
  return outputs;
}

}  // namespace tutti::test
