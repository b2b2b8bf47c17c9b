# Compiler settings for every C++ file of the project.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# CMake also adds the absolute path, which works where there is no /proc to resolve $ORIGIN.
set(CMAKE_BUILD_RPATH $ORIGIN)

# Most of the time to compile a small file goes to the standard library and fmt. A unity build pays
# that once per target. File-local names must therefore be unique within a target.
set(CMAKE_UNITY_BUILD ${TUTTI_UNITY_BUILD})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# Sets the optimization level of `target` in a Release build, where CMake's default is -O3.
function(tutti_optimize target level)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${level}>)
endfunction()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

set(flags -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion)

# A project that includes this one may have no build type.
list(APPEND flags $<$<CONFIG:>:-O2>)

# Diagnostics name a built-in program as programs/x.cpp, wherever it was built. ccache may give the
# compiler relative paths.
file(RELATIVE_PATH relative_source_dir ${CMAKE_BINARY_DIR} ${PROJECT_SOURCE_DIR})
list(APPEND flags -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/= -fmacro-prefix-map=${relative_source_dir}=)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Lets the library inline its own functions.
  list(APPEND flags -fno-semantic-interposition)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 sees an overlap in "literal" + std::string.
    list(APPEND flags -Wno-restrict)
  endif()
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Clang 19 warns inside libstdc++ 12's own std::stable_sort.
  list(APPEND flags -Wno-deprecated-declarations)
endif()
if(TUTTI_WERROR)
  list(APPEND flags -Werror)
endif()
if(TUTTI_SANITIZE)
  list(APPEND flags -fsanitize=${TUTTI_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${TUTTI_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
