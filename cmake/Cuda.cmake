# Sets CAFFEINE_WITH_CUDA and, when it is on, the target caffeine_cuda_libraries.
set(CAFFEINE_WITH_CUDA OFF)
if(CAFFEINE_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(NOT CAFFEINE_CUDA OR NOT CMAKE_CUDA_COMPILER)
  message(STATUS "Caffeine: building for the CPU only")
  return()
endif()

# Ampere and Ada run the sm_80 code, Hopper its own, and later GPUs compile the PTX.
set(CMAKE_CUDA_ARCHITECTURES "80;90a-real" CACHE STRING "GPU architectures to compile for")
enable_language(CUDA)
# CMake 3.25 does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
string(REPLACE "-O3" "-O1" CMAKE_CUDA_FLAGS_RELEASE "${CMAKE_CUDA_FLAGS_RELEASE}")
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr>")

find_package(CUDAToolkit 12.3 REQUIRED)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(FATAL_ERROR "The CUDA toolkit was found but cuDNN 9 was not. Install it, name its folder "
                      "in CMAKE_PREFIX_PATH, or build for the CPU with -DCAFFEINE_CUDA=OFF.")
endif()

add_library(caffeine_cuda_libraries INTERFACE)
target_include_directories(caffeine_cuda_libraries SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR})
target_link_libraries(caffeine_cuda_libraries INTERFACE CUDA::cudart CUDA::cublas CUDA::cublasLt ${CUDNN_LIBRARY})
target_compile_definitions(caffeine_cuda_libraries INTERFACE CAFFEINE_WITH_CUDA)
set(CAFFEINE_WITH_CUDA ON)
