find_package(doctest REQUIRED)
include(${doctest_DIR}/doctest.cmake)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC ${PROJECT_BINARY_DIR}/include)
target_link_libraries(test_support PUBLIC tutti_workload doctest::doctest fmt::fmt Threads::Threads)
target_compile_definitions(test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                           TUTTI_SOURCE="${PROJECT_SOURCE_DIR}")

# The tests build much sooner with this, and spend their time in the library.
set(quick_build -O1)

# One program a folder. CTest names each case folder/case.
foreach(folder dsl topologies compiler programs runtime tools conformance)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(cuda|backends)/[^/]*$")
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support)
  if(NOT folder STREQUAL runtime)
    target_link_libraries(${folder}_tests PRIVATE tutti)
  endif()
  target_compile_options(${folder}_tests PRIVATE ${quick_build})
  doctest_discover_tests(${folder}_tests TEST_PREFIX ${folder}/
                         PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED:")
endforeach()

# The bodies that every back end must pass.
file(GLOB sources CONFIGURE_DEPENDS runtime/backends/*.cpp)
if(NOT TARGET tutti_kernel)
  list(FILTER sources EXCLUDE REGEX "/streams_test.cpp$")
endif()
add_library(backend_tests OBJECT ${sources})
target_link_libraries(backend_tests PRIVATE test_support)
target_compile_options(backend_tests PRIVATE ${quick_build})
target_link_libraries(runtime_tests PRIVATE backend_tests)

if(TARGET tutti_kernel)
  include(gpus.cmake)
else()
  target_link_libraries(runtime_tests PRIVATE tutti)
endif()

target_link_libraries(compiler_tests PRIVATE pugixml::pugixml)

target_link_libraries(tools_tests PRIVATE nlohmann_json::nlohmann_json)
if(TUTTI_SANITIZE)
  set(sanitize " -fsanitize=${TUTTI_SANITIZE}")
endif()
target_compile_definitions(tools_tests PRIVATE TUTTI_BUILD="${PROJECT_BINARY_DIR}"
  TUTTI_CXX="${CMAKE_CXX_COMPILER}${sanitize}")
add_dependencies(tools_tests tutti_command soak tensor_parallel_mlp)

target_link_libraries(conformance_tests PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(conformance_tests PRIVATE TUTTI_CONFORMANCE_DATA="${TUTTI_CONFORMANCE_DATA}")
