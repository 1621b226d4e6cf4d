cmake_minimum_required(VERSION 3.22)
project(Caffeine VERSION 0.1.0 LANGUAGES C CXX)

option(CAFFEINE_CUDA "Use CUDA when its toolkit is found" ON)
option(CAFFEINE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Compiler.cmake)
include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
add_subdirectory(tools)
add_subdirectory(benchmarks)
if(CAFFEINE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
