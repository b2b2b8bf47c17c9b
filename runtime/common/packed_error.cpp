#include <tutti/dsl/error.h>
#include <tutti/runtime/common/packed_error.h>

#include <string>

namespace tutti {

PackedError::PackedError(const std::exception_ptr& error) : type_(Type::environment) {
  Diagnostic diagnostic{.message = "a rank threw something that is no exception"};
  try {
    std::rethrow_exception(error);
  } catch (const Error& ours) {
    diagnostic = ours.diagnostics().front();
    if (dynamic_cast<const ProgramError*>(&ours) != nullptr) type_ = Type::program;
    if (dynamic_cast<const UsageError*>(&ours) != nullptr) type_ = Type::usage;
    if (dynamic_cast<const InternalError*>(&ours) != nullptr) type_ = Type::internal;
  } catch (const std::exception& other) {
    diagnostic.message = other.what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the first message stands
  }
  line_ = diagnostic.place.line;
  const std::string text =
      diagnostic.place.file + '\0' + diagnostic.message + '\0' + diagnostic.help;
  text.copy(text_.data(), text_.size() - 3);
}

std::exception_ptr PackedError::unpack() const {
  const std::string file = text_.data();
  const std::string message = &text_[file.size() + 1];
  const Diagnostic diagnostic{.place = FileLocation(file, line_),
                              .message = message,
                              .help = &text_[file.size() + message.size() + 2]};
  switch (type_) {
    case Type::program:
      return std::make_exception_ptr(ProgramError(diagnostic));
    case Type::usage:
      return std::make_exception_ptr(UsageError(diagnostic));
    case Type::environment:
      return std::make_exception_ptr(EnvironmentError(diagnostic));
    case Type::internal:
      return std::make_exception_ptr(InternalError(diagnostic));
    case Type::nothing:
      break;
  }
  return nullptr;
}

}  // namespace tutti
