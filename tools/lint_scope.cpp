// A Clang plug-in that restricts clang-tidy's AST matchers to code outside system headers. Without
// it, the matchers spend most of their time on findings that clang-tidy then discards.
#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

namespace {

class SkipSystemHeaders final : public clang::ASTConsumer {
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> project_decls;
    for (clang::Decl* declaration : context.getTranslationUnitDecl()->decls())
      if (!context.getSourceManager().isInSystemHeader(declaration->getLocation()))
        project_decls.push_back(declaration);
    context.setTraversalScope(project_decls);
  }
};

class Plugin final : public clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&,
                                                        llvm::StringRef) override {
    return std::make_unique<SkipSystemHeaders>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<Plugin> registration("skip-system-headers", "");

}  // namespace
