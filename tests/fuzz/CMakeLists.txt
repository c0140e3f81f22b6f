# One libFuzzer program for each parser. The target `fuzz` runs them all, each for a fixed time and
# under caps on the memory and the seconds that one input may take.
set(WATCHBILL_FUZZ_SECONDS 15 CACHE STRING "How long each fuzzer runs")

set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB parsers CONFIGURE_DEPENDS ${src}/plan/*.cpp ${src}/schedule/*.cpp)
foreach(name base/command base/descriptor base/files base/huge_pages base/units cluster/node_list pool/payload
             record/outcomes record/passages record/results record/run_bookings record/run_state
             record/stream record/terminal record/text wire/frames)
  list(APPEND parsers ${src}/${name}.cpp)
endforeach()

add_library(watchbill_parsers STATIC ${parsers})
target_include_directories(watchbill_parsers PUBLIC ${src})
target_compile_definitions(watchbill_parsers PUBLIC _GLIBCXX_ASSERTIONS)
target_compile_options(watchbill_parsers PUBLIC -g1 -fsanitize=fuzzer-no-link,address,undefined
                                                -fno-sanitize-recover=all)
target_link_options(watchbill_parsers PUBLIC -fsanitize=fuzzer,address,undefined)
target_link_libraries(watchbill_parsers PUBLIC fmt::fmt nlohmann_json::nlohmann_json)

add_custom_target(fuzz)
foreach(name bundles events frames node_lists plan sizes trace)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE watchbill_parsers)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
  add_custom_target(
    run_fuzz_${name}
    fuzz_${name} -seed=1 -max_total_time=${WATCHBILL_FUZZ_SECONDS} -timeout=10 -rss_limit_mb=1024
    -verbosity=0 -print_final_stats=1 corpus/${name} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
  add_dependencies(fuzz run_fuzz_${name})
endforeach()
