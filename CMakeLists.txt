cmake_minimum_required(VERSION 3.22)
project(headrace VERSION 0.1.0 LANGUAGES CXX)

set(HEADRACE_CUDA AUTO CACHE STRING "Build the GPU library: ON, OFF, or AUTO for wherever there is nvcc")
set(HEADRACE_CUDA_ARCHITECTURES "80;90a" CACHE STRING "GPUs to compile for; the first also gets PTX, for later ones")
set(HEADRACE_BLAS scipy-openblas CACHE STRING "scipy-openblas, or system for any CBLAS and LAPACKE")
option(HEADRACE_PYTHON "Build the Python extension" OFF)
option(HEADRACE_TESTS "Build the C++ tests and the example" OFF)
option(HEADRACE_SANITIZE "Build with ASan and UBSan; under clang, the fuzz targets too" OFF)
option(HEADRACE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(HEADRACE_CCACHE ccache)
if(HEADRACE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${HEADRACE_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${HEADRACE_CCACHE})
endif()
if(HEADRACE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# Designated initialisers leave fields at their defaults on purpose.
set(HEADRACE_WARNINGS -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${HEADRACE_WERROR}>:-Werror>)

# A wheel takes the runtime component alone.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)
include(GNUInstallDirs)
if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR headrace/lib)
endif()
include(cmake/Dependencies.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/[a-z]+(/[a-z]+)?/cuda/[^/]+$")
add_library(headrace SHARED ${core_sources})
add_library(headrace::headrace ALIAS headrace)
target_include_directories(headrace PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}> PRIVATE src)
target_compile_features(headrace PUBLIC cxx_std_20)
target_compile_definitions(headrace PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
# Contraction is left to explicit calls of fma, so that the bits do not depend on the compiler's mood.
target_compile_options(headrace PRIVATE ${HEADRACE_WARNINGS} -ffp-contract=off -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # g++ 12.2 vectorises a running sum over both parts of complex numbers wrongly. These files are vectorised by hand.
  file(GLOB complex_sources src/linalg/eigh/cpu/*.cpp)
  set_source_files_properties(${complex_sources} PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
  # A cell's vectors stay in registers only if the loops over its directions and moments are unrolled.
  set_source_files_properties(src/moments/cpu/factored.cpp src/moments/cpu/sweep.cpp PROPERTIES COMPILE_OPTIONS
                              "--param=max-completely-peeled-insns=4000;--param=max-completely-peel-times=40;--param=max-peel-branches=200")
endif()
# Loops that choose between results, or take roots, vectorise only if they need not keep traps and errno.
set_source_files_properties(src/ad/cpu/map.cpp src/ad/cpu/simplify.cpp PROPERTIES COMPILE_OPTIONS
                            "-fno-trapping-math;-fno-math-errno")
if(HEADRACE_SANITIZE)
  set_property(SOURCE src/runtime/host_memory.cpp APPEND PROPERTY COMPILE_DEFINITIONS HEADRACE_SANITIZE)
  # With any optimisation their solvers are inlined whole, and instrumenting those takes many minutes.
  file(GLOB inlined src/linalg/eigh/cpu/lanes.cpp src/moments/cpu/*.cpp src/expr/cpu/*.cpp src/ad/solve/direct.cpp
       src/period/cpu/wheels.cpp)
  set_property(SOURCE ${inlined} APPEND PROPERTY COMPILE_OPTIONS -O0)
  if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
    set_property(SOURCE src/ad/cpu/map.cpp APPEND PROPERTY COMPILE_OPTIONS -Wno-pass-failed)  # It cannot vectorise.
    # Only what reads users' bytes guides the fuzzer: in the hot loops its counters would slow the tests tenfold.
    set_property(SOURCE src/runtime/model_file.cpp src/kernel/estimator_file.cpp src/operators/file.cpp
                        src/expr/parse.cpp src/expr/graph.cpp src/expr/gradient.cpp src/expr/program.cpp
                 APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  endif()
endif()
target_link_libraries(headrace PRIVATE headrace_blas hwy::hwy fmt::fmt nlohmann_json::nlohmann_json
                                       Eigen3::Eigen ${HEADRACE_SLEEF} ${HEADRACE_AMD} ${HEADRACE_METIS}
                                       OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
target_include_directories(headrace SYSTEM PRIVATE ${HEADRACE_LBFGS} ${HEADRACE_NANOFLANN} ${HEADRACE_AMD_INCLUDE})
set_target_properties(headrace PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS headrace EXPORT headrace LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

include(cmake/Cuda.cmake)
if(HEADRACE_PYTHON)
  add_subdirectory(python/bindings)
endif()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/headrace)
write_basic_package_version_file(headraceConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
install(EXPORT headrace NAMESPACE headrace:: FILE headraceConfig.cmake DESTINATION ${package_dir} COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/headraceConfigVersion.cmake DESTINATION ${package_dir} COMPONENT development)

if(HEADRACE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  if(HEADRACE_SANITIZE AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
    add_subdirectory(tests/fuzz)
  endif()
endif()
