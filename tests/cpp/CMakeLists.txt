# One test program for each folder, named for the part of src/ that it tests.
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH part)
  if(NOT TARGET ${part}_test)
    add_executable(${part}_test)
    target_include_directories(${part}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_options(${part}_test PRIVATE -O0) # Optimising tests only slows the build.
    target_link_libraries(${part}_test PRIVATE watchbill_core GTest::gmock GTest::gtest_main
                                               rapidcheck)
    add_test(NAME ${part} COMMAND ${part}_test --gtest_brief=1)
    set_tests_properties(${part} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 600)
  endif()
  target_sources(${part}_test PRIVATE ${source})
endforeach()
