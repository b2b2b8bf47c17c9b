# The GPU back ends are tested twice over: on a fake CUDA and NCCL, and on real GPUs.

# libtutti.so once more, from the same objects. Any program runs on the stand-in if this folder is in
# its LD_LIBRARY_PATH.
file(GLOB sources CONFIGURE_DEPENDS fake_cuda/*.cpp)
add_library(tutti_on_fake_cuda SHARED ${sources})
get_target_property(soversion tutti SOVERSION)
set_target_properties(tutti_on_fake_cuda PROPERTIES OUTPUT_NAME tutti SOVERSION ${soversion}

                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake_cuda)
target_include_directories(tutti_on_fake_cuda PUBLIC ${PROJECT_BINARY_DIR}/include)
target_include_directories(tutti_on_fake_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(tutti_on_fake_cuda PRIVATE tutti_objects)
target_compile_options(tutti_on_fake_cuda PRIVATE ${quick_build})

file(GLOB sources CONFIGURE_DEPENDS runtime/cuda/*.cpp)
target_sources(runtime_tests PRIVATE ${sources})
target_link_libraries(runtime_tests PRIVATE tutti_on_fake_cuda)
target_include_directories(backend_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

add_library(device_main OBJECT device/main.cpp)
target_link_libraries(device_main PRIVATE test_support)
target_compile_options(device_main PRIVATE ${quick_build})
add_executable(device_tests)
target_link_libraries(device_tests PRIVATE device_main backend_tests test_support tutti
                      CUDA::cudart_static)
set_target_properties(device_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME "device/every back end's tests pass on a real GPU" COMMAND device_tests)
set_tests_properties("device/every back end's tests pass on a real GPU" PROPERTIES SKIP_RETURN_CODE 3)

# These two call CUDA themselves. With them that folder is a build that tools/gpu-check can run on.
function(link_to_fake_cuda name)
  add_executable(${name}_on_fake_cuda)
  target_link_libraries(${name}_on_fake_cuda PRIVATE ${ARGN} tutti_on_fake_cuda)
  set_target_properties(${name}_on_fake_cuda PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake_cuda)
  add_dependencies(tools_tests ${name} ${name}_on_fake_cuda)
endfunction()
link_to_fake_cuda(device_tests device_main backend_tests test_support)
link_to_fake_cuda(gpu_collectives gpu_collectives_main tutti_workload)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake_cuda)
file(CREATE_LINK ../../tutti ${CMAKE_CURRENT_BINARY_DIR}/fake_cuda/tutti SYMBOLIC)

file(GLOB sources CONFIGURE_DEPENDS tools/cuda/*.cpp)
target_sources(tools_tests PRIVATE ${sources})
find_program(TUTTI_CUOBJDUMP cuobjdump HINTS ${CUDAToolkit_BIN_DIR})
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
set_property(SOURCE ${sources} PROPERTY COMPILE_DEFINITIONS
  TUTTI_PTXAS="${CUDAToolkit_BIN_DIR}/ptxas" TUTTI_NVCC="${CMAKE_CUDA_COMPILER}"
  TUTTI_CUOBJDUMP="${TUTTI_CUOBJDUMP}" TUTTI_CUDA_ARCHITECTURES="${architectures}")
