# A project of its own, as yours would be:  cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=<install prefix>
cmake_minimum_required(VERSION 3.22)
project(headrace_examples LANGUAGES CXX)

find_package(headrace REQUIRED)
add_executable(all_solvers all_solvers.cpp)
target_link_libraries(all_solvers PRIVATE headrace::headrace)
add_executable(fit_surface kernel/fit_surface.cpp)
target_link_libraries(fit_surface PRIVATE headrace::headrace)
add_executable(bratu ad/bratu.cpp)
target_link_libraries(bratu PRIVATE headrace::headrace)

find_package(MPI COMPONENTS CXX)
if(MPI_FOUND)
  add_executable(two_solvers cluster/two_solvers.cpp)
  target_link_libraries(two_solvers PRIVATE headrace::headrace MPI::MPI_CXX)
endif()
