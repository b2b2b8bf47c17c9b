# Source compatibility with release 0.1. Every C++ file here except aliases_test.cpp is an exact copy
# from that release, and must never be edited. They link libtutti.so, as an application does.
set(CMAKE_UNITY_BUILD OFF)

add_executable(released_tests aliases_test.cpp catalog_test.cpp ../support/testing.cpp)
target_link_libraries(released_tests PRIVATE test_main tutti fmt::fmt)
doctest_discover_tests(released_tests TEST_PREFIX released/)

foreach(example own_project tensor_parallel_mlp)
  add_executable(released_${example} ${example}.cpp)
  target_link_libraries(released_${example} PRIVATE tutti)
  add_test(NAME "released/the example ${example} runs" COMMAND released_${example})
endforeach()
set_tests_properties("released/the example own_project runs" PROPERTIES
                     PASS_REGULAR_EXPRESSION "^the sum is 10\n$")

# tests/tools/stored_test.cpp passes these to `tutti compile`. They are built here to be linted.
add_library(released_programs OBJECT allreduce_hierarchical.cpp alltonext.cpp scan.cpp)
target_link_libraries(released_programs PRIVATE tutti)
