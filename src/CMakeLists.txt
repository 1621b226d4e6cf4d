set(generated ${PROJECT_BINARY_DIR}/generated)
set(schema ${PROJECT_SOURCE_DIR}/proto/caffeine.proto)
file(MAKE_DIRECTORY ${generated}/caffeine)
add_custom_command(
  OUTPUT ${generated}/caffeine/caffeine.pb.cc ${generated}/caffeine/caffeine.pb.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --cpp_out ${generated}/caffeine ${schema}
  DEPENDS ${schema})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
if(NOT CAFFEINE_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "^${CMAKE_CURRENT_SOURCE_DIR}/.*/cuda/")
endif()
add_library(caffeine SHARED ${sources} ${generated}/caffeine/caffeine.pb.cc)
add_library(Caffeine::caffeine ALIAS caffeine)
target_compile_features(caffeine PUBLIC cxx_std_20)
target_compile_definitions(caffeine PRIVATE CAFFEINE_VERSION="${PROJECT_VERSION}")
target_include_directories(caffeine PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_include_directories(caffeine SYSTEM PUBLIC ${generated})
target_link_libraries(caffeine
  PUBLIC protobuf::libprotobuf Boost::headers
  PRIVATE caffeine_internals OpenMP::OpenMP_CXX Threads::Threads ZLIB::ZLIB PNG::PNG JPEG::JPEG
          PkgConfig::lmdb PkgConfig::openblas ${DNNL_LIBRARY} ${LEVELDB_LIBRARY}
          ${hdf5_LINK_LIBRARIES})
set_source_files_properties(io/hdf5.cpp PROPERTIES INCLUDE_DIRECTORIES "${hdf5_INCLUDE_DIRS}")

# What the CLI, tests and benchmarks need in order to use headers under src/.
add_library(caffeine_internals INTERFACE)
target_include_directories(caffeine_internals INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(caffeine_internals INTERFACE fmt::fmt PkgConfig::glog)

file(GLOB portable_kernels CONFIGURE_DEPENDS ops/kernels/*.cpp)
file(GLOB hot_sources CONFIGURE_DEPENDS ops/cpu/*.cpp data/*.cpp layers/filler.cpp)
set_source_files_properties(${portable_kernels} ${hot_sources}
  PROPERTIES COMPILE_OPTIONS "${CAFFEINE_HOT_OPTIONS}")

if(CAFFEINE_WITH_CUDA)
  target_link_libraries(caffeine_internals INTERFACE caffeine_cuda_libraries)
  # Each portable kernel is compiled a second time, by nvcc.
  foreach(kernel ${portable_kernels})
    get_filename_component(name ${kernel} NAME_WE)
    file(CONFIGURE OUTPUT ${generated}/${name}.cu CONTENT "#include \"ops/kernels/${name}.cpp\"\n")
    target_sources(caffeine PRIVATE ${generated}/${name}.cu)
  endforeach()
endif()
