# Each test is a short run from a fixed seed. `make fuzz` gives the long ones.
function(add_fuzzer name seeds runs)
  add_executable(fuzz_${name} ${name}.cpp)
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(fuzz_${name} PRIVATE ${HEADRACE_WARNINGS} -fsanitize=fuzzer)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_${name} PRIVATE headrace nlohmann_json::nlohmann_json)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=${runs} -timeout=20 ${name} ${seeds})
endfunction()

add_fuzzer(model_file ${PROJECT_SOURCE_DIR}/tests/data/models/1 5000)
add_fuzzer(expression ${CMAKE_CURRENT_SOURCE_DIR}/expressions 20000)
