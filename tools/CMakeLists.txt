add_library(tools_common STATIC common/program.cpp common/execution_flags.cpp)
target_include_directories(tools_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tools_common PUBLIC caffeine caffeine_internals PkgConfig::gflags)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(caffeine_cli ${cli_sources})
set_target_properties(caffeine_cli PROPERTIES OUTPUT_NAME caffeine)
target_link_libraries(caffeine_cli PRIVATE tools_common)
foreach(name caffe classification compute_image_mean convert_imageset convert_mnist_data
        extract_features upgrade_net_proto_binary upgrade_net_proto_text upgrade_solver_proto_text)
  add_custom_command(TARGET caffeine_cli POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink caffeine $<TARGET_FILE_DIR:caffeine_cli>/${name})
endforeach()

file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.cpp)
add_executable(conformance ${conformance_sources})
target_link_libraries(conformance PRIVATE tools_common)

# The compiled schema has no comments, so protoc saves a copy that does.
set(schema ${PROJECT_SOURCE_DIR}/proto/caffeine.proto)
set(commented ${CMAKE_CURRENT_BINARY_DIR}/caffeine.descriptors)
add_custom_command(OUTPUT ${commented} DEPENDS ${schema}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --include_source_info -o ${commented} ${schema})
add_executable(layer_reference docs/layer_reference.cpp ${commented})
target_link_libraries(layer_reference PRIVATE caffeine fmt::fmt)
target_compile_definitions(layer_reference PRIVATE CAFFEINE_COMMENTED_SCHEMA="${commented}")
add_custom_target(update_layer_reference
  COMMAND layer_reference > ${PROJECT_SOURCE_DIR}/docs/layers.md)
