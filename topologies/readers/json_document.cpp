#include <tutti/dsl/error.h>
#include <tutti/topologies/readers/json_document.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>
#include <utility>

namespace tutti {
namespace {

using Json = nlohmann::json;

std::string member_path(const std::string& parent, const std::string& key) {
  return parent.empty() ? key : parent + "." + key;
}

std::string element_path(const std::string& parent, int index) {
  return fmt::format("{}[{}]", parent, index);
}

/// A SAX handler that tracks the path and the line of each value, since nlohmann::json keeps no
/// source locations. One run checks the syntax, and a further run finds the line of an invalid
/// value.
class JsonLocator : public Json::json_sax_t {
 public:
  JsonLocator(std::string_view text, const std::string& file)
      : text_(text), file_(file), stream_(std::string(text)) {}

  /// Returns the line of the value at `path`, or 0 if there is none. With no path, it only checks
  /// the text. Throws a UsageError for a syntax error, a duplicate key or too deep nesting.
  int line_of(std::optional<std::string> path) {
    target_path_ = std::move(path);
    const bool ran_to_end = Json::sax_parse(stream_, this, Json::input_format_t::json,
                                            /*strict=*/true, /*ignore_comments=*/true);
    return ran_to_end ? 0 : line();
  }

  bool null() override { return visit(); }
  bool boolean(bool) override { return visit(); }
  bool number_integer(Json::number_integer_t) override { return visit(); }
  bool number_unsigned(Json::number_unsigned_t) override { return visit(); }
  bool number_float(double, const std::string&) override { return visit(); }
  bool string(std::string&) override { return visit(); }
  bool binary(Json::binary_t&) override { return visit(); }
  bool start_object(std::size_t) override { return enter(/*is_array=*/false); }
  bool start_array(std::size_t) override { return enter(/*is_array=*/true); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(std::string& name) override {
    stack_.back().key = name;
    if (!stack_.back().keys.insert(name).second) fail(path() + " appears twice");
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    // Keep only the cause, which follows " - " in a message that starts like this:
    // "[json.exception.parse_error.101] parse error at line 1, column 2: syntax error while..."
    std::string_view cause = error.what();
    for (const std::string_view lead : {"] ", " - "})
      if (const std::size_t at = cause.find(lead); at != std::string_view::npos)
        cause.remove_prefix(at + lead.size());
    fail(fmt::format("this is not JSON: {}", cause.substr(0, cause.find("; last read"))));
  }

 private:
  static constexpr int max_depth = 64;

  struct Level {
    bool is_array = false;
    int index = -1;
    std::string key{};
    std::set<std::string> keys{};
  };

  bool visit() {
    if (!stack_.empty()) ++stack_.back().index;
    return !target_path_ || path() != target_path_;
  }

  bool enter(bool is_array) {
    if (stack_.size() == max_depth)
      fail(fmt::format("values nest past the limit of {}", max_depth));
    const bool keep_going = visit();
    stack_.push_back({.is_array = is_array});
    return keep_going;
  }

  bool leave() {
    stack_.pop_back();
    return true;
  }

  std::string path() const {
    std::string result;
    for (const Level& level : stack_)
      result = level.is_array ? element_path(result, level.index) : member_path(result, level.key);
    return result;
  }

  /// Returns the current line. The parser may have read one character past the token, so the last
  /// character is not counted.
  int line() {
    const std::streamoff read = stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    return 1 + static_cast<int>(std::ranges::count(text_.substr(0, read > 0 ? read - 1 : 0), '\n'));
  }

  [[noreturn]] void fail(std::string message) {
    throw UsageError(
        Diagnostic{.place = FileLocation(file_, line()), .message = std::move(message)});
  }

  std::string_view text_;
  const std::string& file_;
  std::istringstream stream_;
  std::optional<std::string> target_path_;
  std::vector<Level> stack_;
};

Json parse_checked_json(std::string_view text, const std::string& file) {
  JsonLocator(text, file).line_of(std::nullopt);
  return Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
}

}  // namespace

JsonDocument::JsonDocument(std::string_view text, std::string file)
    : text_(text), file_(std::move(file)), root_(parse_checked_json(text_, file_)) {}

JsonDocument::Node::Node(const JsonDocument& document, const Json& value, std::string path)
    : document_(&document), value_(&value), path_(std::move(path)) {}

void JsonDocument::Node::fail(const std::string& problem, std::string help) const {
  const std::string& file = document_->file_;
  throw UsageError(
      Diagnostic{.place = FileLocation(file, JsonLocator(document_->text_, file).line_of(path_)),
                 .message = fmt::format("{} {}", path_.empty() ? "the file" : path_, problem),
                 .help = std::move(help)});
}

void JsonDocument::Node::fail_wrong_type(std::string_view type) const {
  fail(fmt::format(
      "must be {}, not {}", type,
      value_->is_structured() ? fmt::format("an {}", value_->type_name()) : value_->dump()));
}

std::optional<JsonDocument::Node> JsonDocument::Node::find(const std::string& key) const {
  if (!value_->is_object()) fail_wrong_type("an object");
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return Node(*document_, *found, member_path(path_, key));
}

JsonDocument::Node JsonDocument::Node::at(const std::string& key) const {
  std::optional<Node> found = find(key);
  if (!found) fail(fmt::format("has no \"{}\"", key));
  return *std::move(found);
}

std::vector<JsonDocument::Node> JsonDocument::Node::elements() const {
  if (!value_->is_array()) fail_wrong_type("an array");
  std::vector<Node> nodes;
  for (int index = 0; const Json& element : *value_)
    nodes.push_back({*document_, element, element_path(path_, index++)});
  return nodes;
}

const std::string& JsonDocument::Node::text() const {
  if (!value_->is_string()) fail_wrong_type("a string");
  return value_->get_ref<const std::string&>();
}

bool JsonDocument::Node::boolean() const {
  if (!value_->is_boolean()) fail_wrong_type("true or false");
  return value_->get<bool>();
}

double JsonDocument::Node::number() const {
  if (!value_->is_number()) fail_wrong_type("a number");
  return value_->get<double>();
}

int JsonDocument::Node::integer(int min_value, int max_value) const {
  const double found = value_->is_number() ? number() : NAN;
  if (found >= min_value && found <= max_value && found == std::floor(found))
    return static_cast<int>(found);
  fail_wrong_type(fmt::format("a whole number from {} to {}", min_value, max_value));
}

}  // namespace tutti
