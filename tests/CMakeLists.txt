find_package(GTest REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC caffeine caffeine_internals GTest::gtest GTest::gmock)
target_compile_definitions(test_support PUBLIC CAFFEINE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)
set_source_files_properties(support/conv_reference.cpp support/conv_check.cpp support/host_tensor.cpp
  PROPERTIES COMPILE_OPTIONS -O2)

# One program a folder: tests/core gives bin/core_test.
include(GoogleTest)
foreach(part core io data runtime ops layers net solver tools)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${part}/*_test.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(${part}_test ${sources})
  target_link_libraries(${part}_test PRIVATE test_support)
  gtest_discover_tests(${part}_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES ENVIRONMENT GOMP_SPINCOUNT=10000)
endforeach()
add_dependencies(tools_test caffeine_cli conformance)

foreach(plan tuned reference)
  set(run conformance ${CMAKE_CURRENT_SOURCE_DIR}/conformance --plan ${plan})
  add_test(NAME Conformance.${plan}/cpu COMMAND ${run})
  add_test(NAME Conformance.${plan}/gpu COMMAND ${run} --gpu 0)
  set_tests_properties(Conformance.${plan}/gpu PROPERTIES SKIP_REGULAR_EXPRESSION "there is no GPU")
endforeach()

# These layers need inputs that are indices, labels or probabilities.
foreach(net batchreindex contrastiveloss_margin embed multinomialloss)
  foreach(command check time)
    add_test(NAME MadeUpInputs.${command}/${net}
      COMMAND caffeine_cli ${command} --model ${CMAKE_CURRENT_SOURCE_DIR}/conformance/${net}.prototxt)
  endforeach()
endforeach()

add_test(NAME Docs.LayerReferenceIsUpToDate
  COMMAND sh -c "\"$0\" | diff \"$1\" -" $<TARGET_FILE:layer_reference> ${PROJECT_SOURCE_DIR}/docs/layers.md)

find_package(Python3 REQUIRED)
foreach(script cases kills)
  set(run Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/pitfalls/run_${script}.py
          $<TARGET_FILE:caffeine_cli>)
  add_test(NAME Pitfalls.${script}/cpu COMMAND ${run})
  add_test(NAME Pitfalls.${script}/gpu COMMAND ${run} --gpu 0)
  set_tests_properties(Pitfalls.${script}/gpu PROPERTIES SKIP_REGULAR_EXPRESSION "there is no GPU")
endforeach()
