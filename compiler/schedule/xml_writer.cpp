#include <tutti/compiler/schedule/strict_syntax.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/box_table.h>

#include <fmt/compile.h>
#include <fmt/format.h>

#include <ranges>

namespace tutti {
namespace {

/// Escapes text for an attribute value. All user-supplied text must go through this function.
std::string escape_xml(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("&<>\"'\t\n\r").find(c) != std::string_view::npos)
      escaped += fmt::format("&#{};", static_cast<int>(c));
    else if (static_cast<unsigned char>(c) >= ' ')
      escaped += c;
    else
      throw UsageError(
          fmt::format("a name has the control character {:#04x}, which XML does not allow",
                      static_cast<int>(c)));
  }
  if (escaped.size() > max_attribute_bytes)
    throw UsageError(fmt::format("the name '{}' takes {} bytes in XML, past the limit of {}", text,
                                 escaped.size(), max_attribute_bytes));
  return escaped;
}

std::string box_attributes(const Box& box) {
  if (box.axes.empty()) return fmt::format(R"( offset="{}" counts="1" strides="1")", box.offset);
  return fmt::format(R"( offset="{}" counts="{}" strides="{}")", box.offset,
                     fmt::join(box.axes | std::views::transform(&Axis::count), ","),
                     fmt::join(box.axes | std::views::transform(&Axis::stride), ","));
}

class XmlWriter {
 public:
  explicit XmlWriter(const Sink& sink) : sink_(sink) {}

  void write(const Schedule& schedule) {
    write_header(schedule);
    if (schedule.specification) write_specification(*schedule.specification);
    for (const Gpu& gpu : schedule.gpus) {
      print("  <gpu id=\"{}\" i_chunks=\"{}\" o_chunks=\"{}\" s_chunks=\"{}\">\n", gpu.id,
            gpu.chunks[0], gpu.chunks[1], gpu.chunks[2]);
      for (const ThreadBlock& block : gpu.blocks) write_block(block);
      print("  </gpu>\n");
    }
    print("</algo>\n");
    flush();
  }

 private:
  static constexpr std::size_t flush_bytes = 1 << 16;

  template <class... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(fmt::appender(text_), format, std::forward<Args>(args)...);
  }

  void flush() {
    sink_({text_.data(), text_.size()});
    text_.clear();
  }

  void write_header(const Schedule& schedule) {
    print("<algo");
    if (schedule.name) print(" name=\"{}\"", escape_xml(*schedule.name));
    print(R"( proto="{}" nchannels="{}" nchunksperloop="{}" ngpus="{}" coll="{}" inplace="{:d}")",
          name(schedule.protocol), schedule.channels, schedule.chunks_per_loop, schedule.ranks,
          escape_xml(schedule.coll()), schedule.in_place);
    if (schedule.out_of_place) print(" outofplace=\"{:d}\"", *schedule.out_of_place);
    if (schedule.min_bytes) print(" minBytes=\"{}\"", *schedule.min_bytes);
    if (schedule.max_bytes) print(" maxBytes=\"{}\"", *schedule.max_bytes);
    if (schedule.threads) print(" nthreads=\"{}\"", *schedule.threads);
    if (schedule.root) print(" root=\"{}\"", *schedule.root);
    print(">\n");
  }

  void write_specification(const Collective& collective) {
    print("  <tutti version=\"{}\" collective=\"{}\" chunks=\"{}\">\n", extension_version,
          escape_xml(collective.name()), collective.config().chunks);
    const BoxTable* table = collective.boxes();
    if (table != nullptr) write_reshard(table->reshard);
    for (int rank = 0; rank < collective.ranks(); ++rank) {
      const Parts parts = collective.parts(rank);
      print("    <rank id=\"{}\" inputs=\"{}\" outputs=\"{}\">\n", rank, parts.input, parts.output);
      for (int part = 0; table != nullptr && part < parts.input; ++part)
        print("      <input part=\"{}\"{}/>\n", part,
              box_attributes(table->ranks[rank].inputs[part].box));
      for (int part = 0; part < parts.output; ++part) {
        const auto sources = collective.part_sources(rank, part);
        if (!sources) continue;
        print("      <output part=\"{}\"{}>\n", part,
              table == nullptr ? "" : box_attributes(table->ranks[rank].outputs[part].box));
        for (const Source& source : *sources)
          print("        <source rank=\"{}\" ranks=\"{}\" part=\"{}\"/>\n", source.rank,
                source.ranks, source.index);
        print("      </output>\n");
      }
      print("    </rank>\n");
      if (text_.size() >= flush_bytes) flush();
    }
    print("  </tutti>\n");
  }

  /// The text of a layout or a slice has no character that needs escaping.
  void write_reshard(const Reshard& reshard) {
    const auto write_layout = [&](std::string_view tag, const Layout& layout) {
      print("    <{} shape=\"{}\" mesh=\"{}\" placements=\"{}\"/>\n", tag,
            format_sizes(layout.shape()), to_string(layout.mesh()), to_string(layout.placements()));
    };
    write_layout("from", reshard.from());
    if (!reshard.slice().keeps_all()) print("    <slice of=\"{}\"/>\n", to_string(reshard.slice()));
    write_layout("to", reshard.to());
  }

  void write_block(const ThreadBlock& block) {
    print("    <tb id=\"{}\" send=\"{}\" recv=\"{}\" chan=\"{}\">\n", block.id,
          block.send_peer.value_or(-1), block.recv_peer.value_or(-1), block.channel);
    for (int position = 0; position < length(block.steps); ++position) {
      const Step& step = block.steps[position];
      const Dependency after = step.after.value_or(Dependency{.block = -1, .position = -1});
      const Address src = reads_src(step.type) ? step.src : step.dst;
      const Address dst = writes_dst(step.type) ? step.dst : src;
      // Steps are nearly all of a file, so they are formatted without bounds checks. The longest
      // possible line fits in this buffer.
      std::array<char, 256> line;  // NOLINT(*-member-init)
      const char* end = fmt::format_to(
          line.data(),
          FMT_COMPILE("      <step s=\"{}\" type=\"{}\" srcbuf=\"{}\" srcoff=\"{}\" dstbuf=\"{}\" "
                      "dstoff=\"{}\" cnt=\"{}\" depid=\"{}\" deps=\"{}\" hasdep=\"{}\"/>\n"),
          position, name(step.type), name(src.buffer)[0], src.offset, name(dst.buffer)[0],
          dst.offset, step.count, after.block, after.position, step.signals ? '1' : '0');
      text_.append(line.cbegin(), end);
      if (text_.size() >= flush_bytes) flush();
    }
    print("    </tb>\n");
  }

  const Sink& sink_;
  fmt::memory_buffer text_;
};

}  // namespace

void write_xml(const Schedule& schedule, const Sink& sink) { XmlWriter(sink).write(schedule); }

std::string to_xml(const Schedule& schedule) {
  std::string text;
  write_xml(schedule, [&](std::string_view piece) { text += piece; });
  return text;
}

}  // namespace tutti
