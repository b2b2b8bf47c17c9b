# Adds the CUDA back end to the library, if there is a toolkit that takes C++20.

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  return()
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.4)
  message(STATUS "CUDA ${CMAKE_CUDA_COMPILER_VERSION} is older than 12.4: no CUDA back end")
  return()
endif()
find_package(CUDAToolkit REQUIRED)

# A target of its own, since CMake 3.25 refuses C++20 as a standard for CUDA.
add_library(tutti_kernel OBJECT runtime/cuda/kernel.cu)
set_target_properties(tutti_kernel PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tutti_kernel PRIVATE ${PROJECT_BINARY_DIR}/include)
target_compile_options(tutti_kernel PRIVATE -std=c++20 --expt-relaxed-constexpr
                       $<$<BOOL:${TUTTI_WERROR}>:-Werror=all-warnings>)

# Static, so that the command starts on a machine with no CUDA.
target_link_libraries(tutti PRIVATE tutti_kernel CUDA::cudart_static)
set_source_files_properties(runtime/cuda/engine.cpp PROPERTIES COMPILE_DEFINITIONS TUTTI_HAS_CUDA)
