# The flags and the precompiled header with which `tutti compile my.cpp` builds a user's file.

# Without optimization the file builds fastest, and a crash maps to an exact line. The assertions
# turn an out-of-range index into such a crash.
set(user_flags -std=c++20 -g1 -fPIC -D_GLIBCXX_ASSERTIONS -Werror=return-type)
list(JOIN user_flags " " text)
target_compile_definitions(tutti_cli PRIVATE "TUTTI_USER_FLAGS=\"${text}\"")

# Parsing the prelude takes most of that build, so the prelude is precompiled. Another compiler, or
# this one with other flags, ignores the result.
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
