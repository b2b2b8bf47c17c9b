#include <tutti/dsl/error.h>
#include <tutti/runtime/common/packed_error.h>

#include <string>

namespace tutti {

PackedError::PackedError(const std::exception_ptr& error) : type_(Type::environment) {
  Diagnostic diagnostic{.message = "a rank threw an object that is not a std::exception"};
  try {
    std::rethrow_exception(error);
  } catch (const Error& tutti_error) {
    diagnostic = tutti_error.diagnostics().front();
    if (dynamic_cast<const ProgramError*>(&tutti_error) != nullptr) type_ = Type::program;
    if (dynamic_cast<const UsageError*>(&tutti_error) != nullptr) type_ = Type::usage;
    if (dynamic_cast<const InternalError*>(&tutti_error) != nullptr) type_ = Type::internal;
  } catch (const std::exception& other) {
    diagnostic.message = other.what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): keep the default message
  }
  line_ = diagnostic.place.line;
  std::string text = diagnostic.place.file + '\0' + diagnostic.message + '\0' + diagnostic.help;
  for (const Note& note : diagnostic.notes) text += '\0' + note.message;
  // Even truncated text must end the file, the message, the help and the list of notes.
  text.copy(text_.data(), text_.size() - 4);
}

std::exception_ptr PackedError::unpack() const {
  const char* next = text_.data();
  const auto read_string = [&] {
    std::string text = next;
    next += text.size() + 1;
    return text;
  };
  Diagnostic diagnostic{
      .place = FileLocation(read_string(), line_), .message = read_string(), .help = read_string()};
  while (*next != '\0') diagnostic.notes.push_back({.message = read_string()});
  switch (type_) {
    case Type::program:
      return std::make_exception_ptr(ProgramError(diagnostic));
    case Type::usage:
      return std::make_exception_ptr(UsageError(diagnostic));
    case Type::environment:
      return std::make_exception_ptr(EnvironmentError(diagnostic));
    case Type::internal:
      return std::make_exception_ptr(InternalError(diagnostic));
    case Type::no_error:
      break;
  }
  return nullptr;
}

}  // namespace tutti
