cmake_minimum_required(VERSION 3.22)
project(tutti VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A compiler, verifier and runtime for collective communication")

option(TUTTI_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TUTTI_EXAMPLES "Build the examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TUTTI_PYTHON "Build the Python module; needs nanobind" OFF)
option(TUTTI_CUDA "Build the CUDA backend, if the toolkit is found" ON)
option(TUTTI_LOCAL_GPUS_ONLY "Build the CUDA backend only for the GPUs of this machine, if any" OFF)
option(TUTTI_MPI "Let the command use MPI, if it is found" ON)
option(TUTTI_FUZZ "Build the libFuzzer targets; needs Clang" OFF)
option(TUTTI_UNITY_BUILD "Compile each component as one translation unit" ON)
option(TUTTI_WERROR "Treat compiler warnings as errors" OFF)
set(TUTTI_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
set(TUTTI_CONFORMANCE_DATA "" CACHE PATH "Other tools' schedules and topologies, for the tests")

include(cmake/toolchain.cmake)
# Use lib/ on every distribution, so that the command finds the library under any prefix.
if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)

find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(pugixml REQUIRED)
find_package(Threads REQUIRED)

# Headers live beside their sources. One symbolic link per folder makes <tutti/dsl/chunk.h> resolve.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/tutti)
foreach(folder dsl topologies compiler programs runtime tools tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/include/tutti/${folder}
       SYMBOLIC)
endforeach()

if(TUTTI_CUDA)
  include(cmake/cuda.cmake)
endif()
include(cmake/library.cmake)

add_subdirectory(tools)
include(cmake/install.cmake)

if(TUTTI_FUZZ OR TUTTI_TESTS)
  enable_testing()
  add_subdirectory(tests/fuzz)
endif()

if(TUTTI_TESTS)
  add_subdirectory(tests)
endif()
