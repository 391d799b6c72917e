find_package(GTest REQUIRED)

add_executable(headrace_tests ad_test.cpp eigh_test.cpp kernel_test.cpp linalg_test.cpp moments_test.cpp
                              operators_test.cpp period_test.cpp pipeline_test.cpp runtime_test.cpp)
target_include_directories(headrace_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(headrace_tests PRIVATE ${HEADRACE_WARNINGS})
target_link_libraries(headrace_tests PRIVATE headrace fmt::fmt GTest::gtest_main)
add_test(NAME library COMMAND headrace_tests)

add_executable(all_solvers ${PROJECT_SOURCE_DIR}/examples/all_solvers.cpp)
target_compile_options(all_solvers PRIVATE ${HEADRACE_WARNINGS})
target_link_libraries(all_solvers PRIVATE headrace::headrace)
add_test(NAME example_all_solvers COMMAND all_solvers)

add_executable(fit_surface ${PROJECT_SOURCE_DIR}/examples/kernel/fit_surface.cpp)
target_compile_options(fit_surface PRIVATE ${HEADRACE_WARNINGS})
target_link_libraries(fit_surface PRIVATE headrace::headrace)
add_test(NAME example COMMAND fit_surface)

add_executable(bratu ${PROJECT_SOURCE_DIR}/examples/ad/bratu.cpp)
target_compile_options(bratu PRIVATE ${HEADRACE_WARNINGS})
target_link_libraries(bratu PRIVATE headrace::headrace)
add_test(NAME example_newton COMMAND bratu)
set_tests_properties(example_newton PROPERTIES PASS_REGULAR_EXPRESSION "5 steps; largest error 1.9296e-05")

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(MPI_FOUND AND NOT HEADRACE_SANITIZE)
  add_executable(two_solvers ${PROJECT_SOURCE_DIR}/examples/cluster/two_solvers.cpp)
  target_compile_options(two_solvers PRIVATE ${HEADRACE_WARNINGS})
  target_link_libraries(two_solvers PRIVATE headrace::headrace MPI::MPI_CXX)
  add_test(NAME example_ranks COMMAND ${MPIEXEC_EXECUTABLE} -n 3 --oversubscribe --allow-run-as-root --mca btl self,tcp
                                      --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo $<TARGET_FILE:two_solvers>)
  set_tests_properties(example_ranks PROPERTIES TIMEOUT 120 PASS_REGULAR_EXPRESSION
                                                "3 ranks: sin.1. is about 0.8415, and the mass is 75.000000000")
endif()

if(TARGET headrace_cuda)
  add_executable(invert_in_kernel ${PROJECT_SOURCE_DIR}/examples/moments/invert_in_kernel.cu)
  target_include_directories(invert_in_kernel PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(invert_in_kernel PRIVATE -arch=sm_80)
  set_target_properties(invert_in_kernel PROPERTIES CUDA_STANDARD 17)
  add_test(NAME example_kernel COMMAND invert_in_kernel)

  # NVRTC needs no card, so the kernels that are compiled at run time can be checked anywhere.
  target_sources(headrace_tests PRIVATE compiled_test.cpp)
  target_link_libraries(headrace_tests PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(headrace_tests headrace_cuda)
endif()

# The first example again, as a user would build it: outside this project, against an installed copy.
if(NOT HEADRACE_SANITIZE)
  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
  add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
  add_test(NAME example_against_installed
           COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${PROJECT_SOURCE_DIR}/examples outside
                   --build-generator ${CMAKE_GENERATOR} --build-options -DCMAKE_PREFIX_PATH=${prefix}
                   --test-command all_solvers)
  set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
  set_tests_properties(example_against_installed PROPERTIES FIXTURES_REQUIRED installed)
endif()
