cmake_minimum_required(VERSION 3.22)
project(tutti VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A compiler, verifier and runtime for collective communication")

option(TUTTI_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TUTTI_EXAMPLES "Build the examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TUTTI_PYTHON "Build the Python module; needs nanobind" OFF)
option(TUTTI_CUDA "Build the CUDA back end, if the toolkit is found" ON)
option(TUTTI_MPI "Let the command use MPI, if it is found" ON)
option(TUTTI_FUZZ "Build the libFuzzer targets; needs Clang" OFF)
option(TUTTI_WERROR "Treat compiler warnings as errors" OFF)
set(TUTTI_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
set(TUTTI_CONFORMANCE_DATA "" CACHE PATH "Other tools' schedules and topologies, for the tests")

include(cmake/toolchain.cmake)
# The same on every system, and under any prefix.
if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)

find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(pugixml REQUIRED)
find_package(Threads REQUIRED)

# A link for each folder lets <tutti/dsl/chunk.h> name a header that stands beside its source.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/tutti)
foreach(folder dsl topologies compiler programs runtime tools tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/include/tutti/${folder}
       SYMBOLIC)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     dsl/*.cpp topologies/*.cpp compiler/*.cpp programs/*.cpp runtime/*.cpp)
if(TUTTI_CUDA)
  include(cmake/cuda.cmake)
endif()
if(TARGET tutti_kernel)
  list(FILTER sources EXCLUDE REGEX "/runtime/comm/no_cuda.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/runtime/(cuda/|driver/|[a-z]*/(device|nccl|cuda)_)[^/]*$")
endif()

# The tests link these a second time, with a stand-in for CUDA.
add_library(tutti_objects OBJECT ${sources})
set_target_properties(tutti_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tutti_objects PRIVATE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(tutti_objects PRIVATE fmt::fmt nlohmann_json::nlohmann_json pugixml::pugixml
                      Threads::Threads ${CMAKE_DL_LIBS})

# Shared, since a static library would drop the programs that register themselves.
add_library(tutti SHARED)
add_library(tutti::tutti ALIAS tutti)
target_compile_features(tutti PUBLIC cxx_std_20)
# Later releases keep the source compatible, but not the layout of the classes.
set_target_properties(tutti PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(tutti PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(tutti PRIVATE tutti_objects)
if(TARGET tutti_kernel)
  target_include_directories(tutti_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  # Static, so that the command starts on a machine with no CUDA.
  target_link_libraries(tutti PRIVATE tutti_kernel CUDA::cudart_static)
endif()
# Under sanitizers some of these loops cannot be vectorized, and Clang would warn of each.
set_source_files_properties(runtime/cpu/reduce_copy.cpp PROPERTIES COMPILE_OPTIONS
                            "-fopenmp-simd;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")

add_subdirectory(tools)
include(cmake/install.cmake)

if(TUTTI_FUZZ OR TUTTI_TESTS)
  add_subdirectory(tests/fuzz)
endif()

if(TUTTI_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
