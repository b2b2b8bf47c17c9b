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
    case Type::no_error:
      break;
  }
  return nullptr;
}

}  // namespace tutti
