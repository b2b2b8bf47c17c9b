# Adds the target tutti_kernel, if there is a toolkit that takes C++20.

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  return()
endif()

# By default one PTX, for the oldest of these that the toolkit knows, gives native code for each of
# them and serves later GPUs too. The kernels use nothing newer, and a PTX for each takes twice as long.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES OFF CACHE STRING "CUDA architectures; OFF for tutti's own list")
endif()
if(CMAKE_CUDA_ARCHITECTURES STREQUAL OFF)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
  string(REGEX MATCHALL "sm_(70|80|90|100|120)\n" native "${known}")
  list(TRANSFORM native STRIP)
  list(SORT native COMPARE NATURAL)
  list(GET native 0 oldest)
  string(REPLACE sm_ compute_ virtual ${oldest})
  list(JOIN native , native)
  set(architecture_flags --gpu-architecture=${virtual} --gpu-code=${native},${virtual})
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.4)
  message(STATUS "CUDA ${CMAKE_CUDA_COMPILER_VERSION} is older than 12.4: no CUDA back end")
  return()
endif()
find_package(CUDAToolkit REQUIRED)

# The same in every build type, since an unoptimized kernel would not keep to its registers.
foreach(type DEBUG RELEASE RELWITHDEBINFO MINSIZEREL)
  set(CMAKE_CUDA_FLAGS_${type} "-O3 -DNDEBUG")
endforeach()
# CMake 3.25 refuses C++20 as a standard for CUDA, so the kernel has a target of its own.
add_library(tutti_kernel OBJECT runtime/cuda/device/kernels.cu)
set_target_properties(tutti_kernel PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tutti_kernel PRIVATE ${PROJECT_BINARY_DIR}/include)
# Uncompressed, so that the tests can read the PTX in the library.
target_compile_options(tutti_kernel PRIVATE -std=c++20 --expt-relaxed-constexpr --no-compress
  ${architecture_flags}  -Wno-deprecated-gpu-targets -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
if(TUTTI_WERROR)
  target_compile_options(tutti_kernel PRIVATE -Werror=all-warnings -Xptxas=--warning-as-error)
endif()
