#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

namespace tutti {

std::string to_string(const Step& step) {
  const auto range = [&](Address at) {
    return format_range(name(at.buffer), at.offset, step.count);
  };
  std::string text(name(step.type));
  if (reads_src(step.type)) text += " " + range(step.src);
  if (writes_dst(step.type)) text += " -> " + range(step.dst);
  return text;
}

std::string describe_step(int rank, int block, int position, const Step& step) {
  return fmt::format("rank {}, block {}, step {} ({})", rank, block, position, to_string(step));
}

}  // namespace tutti
