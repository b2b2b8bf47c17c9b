# An example project that uses an installed tutti, or fetches and builds tutti with -DTUTTI_URL=...
cmake_minimum_required(VERSION 3.22)
project(own_project LANGUAGES CXX)

if(TUTTI_URL)
  include(FetchContent)
  FetchContent_Declare(tutti GIT_REPOSITORY ${TUTTI_URL} GIT_TAG main)
  FetchContent_MakeAvailable(tutti)
else()
  find_package(tutti 0.1 REQUIRED)
endif()

add_executable(own_project main.cpp)
target_link_libraries(own_project PRIVATE tutti::tutti)
