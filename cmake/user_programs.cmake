# How `tutti compile my.cpp` builds a user's file.

# With no optimization it builds soonest, and a crash has an exact line. The assertions turn an
# index out of range into such a crash.
set(user_flags -std=c++20 -g1 -fPIC -D_GLIBCXX_ASSERTIONS -Werror=return-type)
list(JOIN user_flags " " text)
set_source_files_properties(cli/user_program/toolchain.cpp PROPERTIES
                            COMPILE_DEFINITIONS "TUTTI_USER_FLAGS=\"${text}\"")

# Most of such a build is the parsing of the prelude, so that is done now. Any other compiler, or
# this one with other flags, passes over the result.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(folder ${PROJECT_BINARY_DIR}/precompiled)
  set(header ${folder}/tutti/programs/prelude.h.gch)
  file(MAKE_DIRECTORY ${folder}/tutti/programs)
  file(CONFIGURE OUTPUT ${folder}/stub.h CONTENT "#include <tutti/programs/prelude.h>\n")
  add_custom_command(
    OUTPUT ${header}
    COMMAND ${CMAKE_CXX_COMPILER} ${user_flags} -I${PROJECT_BINARY_DIR}/include -MD -MF ${header}.d
            -x c++-header ${folder}/stub.h -o ${header}
    DEPFILE ${header}.d
    COMMENT "Precompiling the prelude"
    VERBATIM)
  add_custom_target(precompiled_prelude DEPENDS ${header})
  add_dependencies(tutti_command precompiled_prelude)
endif()
