# The core's dependencies. BLAS becomes the target headrace_blas.

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(hwy CONFIG QUIET)
find_package(fmt CONFIG QUIET)
find_package(nlohmann_json CONFIG QUIET)
find_library(HEADRACE_SLEEF sleef)
find_path(HEADRACE_XXHASH xxhash.h)
find_path(HEADRACE_LBFGS LBFGSB.h)
find_package(Eigen3 CONFIG QUIET)
find_path(HEADRACE_NANOFLANN nanoflann.hpp)
find_path(HEADRACE_AMD_INCLUDE amd.h PATH_SUFFIXES suitesparse)
find_library(HEADRACE_AMD amd)
find_library(HEADRACE_METIS metis)
if(NOT (hwy_FOUND AND fmt_FOUND AND nlohmann_json_FOUND AND HEADRACE_SLEEF AND HEADRACE_XXHASH AND HEADRACE_LBFGS
        AND Eigen3_FOUND AND HEADRACE_NANOFLANN AND HEADRACE_AMD_INCLUDE AND HEADRACE_AMD AND HEADRACE_METIS))
  message(FATAL_ERROR "headrace needs Highway, SLEEF, fmt, nlohmann-json, xxHash, LBFGS++, Eigen, nanoflann, AMD and "
                      "METIS. On Debian or Ubuntu, run `make system`, or:\n  apt-get install libhwy-dev libsleef-dev "
                      "libfmt-dev nlohmann-json3-dev libxxhash-dev liblbfgspp-dev libeigen3-dev libnanoflann-dev "
                      "libsuitesparse-dev libmetis-dev")
endif()

if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()

add_library(headrace_blas INTERFACE)
if(HEADRACE_BLAS STREQUAL "system")
  find_package(LAPACK REQUIRED)
  find_library(HEADRACE_LAPACKE lapacke REQUIRED)
  target_link_libraries(headrace_blas INTERFACE ${HEADRACE_LAPACKE} LAPACK::LAPACK)
  return()
endif()

# Distributions' OpenBLAS is often too old to know the CPU that it runs on, so a current one travels with the library.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('scipy_openblas32').submodule_search_locations[0])"
  OUTPUT_VARIABLE openblas OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT openblas)
  message(FATAL_ERROR "${Python_EXECUTABLE} lacks scipy-openblas32. Run `make venv`, or pip install it, or configure "
                      "with -DHEADRACE_BLAS=system.")
endif()
# Copied into the build tree: pip's build environment has a new path each time, which would defeat the compiler cache.
file(COPY ${openblas}/include DESTINATION ${PROJECT_BINARY_DIR}/openblas)
file(COPY ${openblas}/lib/libscipy_openblas.so DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_include_directories(headrace_blas SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/openblas/include)
target_compile_definitions(headrace_blas INTERFACE HEADRACE_SCIPY_OPENBLAS)
target_link_libraries(headrace_blas INTERFACE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libscipy_openblas.so)
install(PROGRAMS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libscipy_openblas.so DESTINATION ${CMAKE_INSTALL_LIBDIR})
file(GLOB openblas_license ${openblas}-*.dist-info/licenses/LICENSE.txt)
if(openblas_license)
  configure_file(${openblas_license} ${PROJECT_BINARY_DIR}/openblas/LICENSE.OpenBLAS COPYONLY)
  install(FILES ${PROJECT_BINARY_DIR}/openblas/LICENSE.OpenBLAS DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
