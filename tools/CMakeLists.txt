find_package(CLI11 2 REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(tutti_command ${sources})
set_target_properties(tutti_command PROPERTIES OUTPUT_NAME tutti)
target_link_libraries(tutti_command PRIVATE tutti CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
                      Threads::Threads ${CMAKE_DL_LIBS})

include(${PROJECT_SOURCE_DIR}/cmake/user_programs.cmake)

foreach(benchmark reshard_versus_copy verify_scaling)
  add_executable(${benchmark} bench/${benchmark}.cpp)
  target_link_libraries(${benchmark} PRIVATE tutti fmt::fmt)
endforeach()

if(TUTTI_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(TUTTI_MPI AND MPI_FOUND)
  add_executable(versus_mpi bench/versus_mpi.cpp)
  target_link_libraries(versus_mpi PRIVATE tutti fmt::fmt MPI::MPI_CXX)
endif()
