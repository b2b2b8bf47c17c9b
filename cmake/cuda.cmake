# Adds the target tutti_kernel, if there is a CUDA toolkit that supports C++20.

if(TUTTI_LOCAL_GPUS_ONLY)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capabilities RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" local_gpus "${capabilities}")
  if(failed OR NOT local_gpus)
    message(STATUS "nvidia-smi lists no GPU: no CUDA backend")
    return()
  endif()
  list(TRANSFORM local_gpus REPLACE "(.*)\\.(.)" "sm_\\1\\2")
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  return()
endif()

# By default nvcc generates PTX once, for the oldest architecture that is wanted, and assembles it
# for each of them. Later GPUs compile the same PTX at load time. The kernels use no newer
# instruction, and generating PTX for each architecture would double the build time.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES OFF CACHE STRING "CUDA architectures; OFF for tutti's own list")
endif()
if(CMAKE_CUDA_ARCHITECTURES STREQUAL OFF)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE supported ERROR_QUIET)
  set(native)
  if(TUTTI_LOCAL_GPUS_ONLY)
    list(JOIN local_gpus | pattern)
    string(REGEX MATCHALL "(${pattern})\n" native "${supported}")
  endif()
  # A local GPU that is newer than the toolkit also gets the full list, and uses the PTX.
  if(NOT native)
    string(REGEX MATCHALL "sm_(70|80|90|100|120)\n" native "${supported}")
  endif()
  list(TRANSFORM native STRIP)
  list(SORT native COMPARE NATURAL)
  list(GET native 0 oldest)
  string(REPLACE sm_ compute_ virtual ${oldest})
  list(JOIN native , native)
  set(architecture_flags --gpu-architecture=${virtual} --gpu-code=${native},${virtual})
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.4)
  message(STATUS "CUDA ${CMAKE_CUDA_COMPILER_VERSION} is older than 12.4: no CUDA backend")
  return()
endif()
find_package(CUDAToolkit REQUIRED)

# Optimize in every build type, because an unoptimized kernel would exceed its register limit.
foreach(type DEBUG RELEASE RELWITHDEBINFO MINSIZEREL)
  set(CMAKE_CUDA_FLAGS_${type} "-O3 -DNDEBUG")
endforeach()
# CMake 3.25 rejects C++20 as a standard for CUDA, so the kernels have their own target.
add_library(tutti_kernel OBJECT runtime/cuda/device/kernels.cu runtime/cuda/device/strided_copy.cu)
set_target_properties(tutti_kernel PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tutti_kernel PRIVATE ${PROJECT_BINARY_DIR}/include)
# Uncompressed, so that the tests can read the PTX in the library.
target_compile_options(tutti_kernel PRIVATE -std=c++20 --expt-relaxed-constexpr --no-compress
  ${architecture_flags} --threads 0 -Xcompiler=-fvisibility=hidden -Wno-deprecated-gpu-targets
  -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
if(TUTTI_WERROR)
  target_compile_options(tutti_kernel PRIVATE -Werror=all-warnings -Xptxas=--warning-as-error)
endif()
