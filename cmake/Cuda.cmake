# The GPU library: every cuda/ folder. The core opens it at run time, from the folder that it lies in itself.

if(NOT HEADRACE_CUDA OR HEADRACE_SANITIZE)
  return()
endif()
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES OFF)  # Named below: older CMake does not know "90a".
  enable_language(CUDA)
endif()
if(NOT CMAKE_CUDA_COMPILER OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.4)
  if(NOT HEADRACE_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "HEADRACE_CUDA is on, but there is no nvcc of version 12.4 or later on the PATH.")
  endif()
  message(STATUS "No nvcc of version 12.4 or later: building for the CPU only")
  return()
endif()

find_path(HEADRACE_CUDA_INCLUDE cublas_v2.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} REQUIRED)
find_library(HEADRACE_CUBLAS cublas HINTS ${HEADRACE_CUDA_INCLUDE}/../lib64 ${HEADRACE_CUDA_INCLUDE}/../lib REQUIRED)
get_filename_component(cuda_libraries ${HEADRACE_CUBLAS} DIRECTORY)

# CMake learned this flag only in 3.25.2, after Debian 12's and Ubuntu 22.04's.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(nvcc_options --expt-relaxed-constexpr --extended-lambda $<$<BOOL:${HEADRACE_WERROR}>:-Werror=all-warnings>)
foreach(architecture IN LISTS HEADRACE_CUDA_ARCHITECTURES)
  list(APPEND nvcc_options -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
list(GET HEADRACE_CUDA_ARCHITECTURES 0 oldest)
if(NOT oldest MATCHES "a$")
  list(APPEND nvcc_options -gencode=arch=compute_${oldest},code=compute_${oldest})
endif()

file(GLOB cuda_sources CONFIGURE_DEPENDS src/*/cuda/*.cu src/*/cuda/*.cpp src/*/*/cuda/*.cu src/*/*/cuda/*.cpp)
add_library(headrace_cuda MODULE ${cuda_sources})
target_include_directories(headrace_cuda PRIVATE src ${PROJECT_BINARY_DIR}/generated)
target_include_directories(headrace_cuda SYSTEM PRIVATE ${HEADRACE_CUDA_INCLUDE})
target_compile_options(headrace_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>"
                                             "$<$<COMPILE_LANGUAGE:CXX>:${HEADRACE_WARNINGS}>")
# Without contraction, a cell's nodes have the bits that the CPU gives, a stencil has the CPU's pivots, and
# opposite derivatives cancel exactly.
file(GLOB uncontracted src/moments/cuda/*.cu src/operators/stencil/cuda/*.cu src/ad/cuda/*.cu)
set_source_files_properties(${uncontracted} PROPERTIES COMPILE_OPTIONS --fmad=false)

# Writes the initialisers of an array of names and texts, for headers that NVRTC includes at run time.
function(embed_headers output)
  set(entries "")
  foreach(path IN LISTS ARGN)
    file(READ ${path} text)
    string(REGEX REPLACE "^(include|src)/" "" name ${path})
    string(APPEND entries "{\"${name}\", R\"header(${text})header\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
  file(WRITE ${PROJECT_BINARY_DIR}/generated/${output}.new "${entries}")
  file(COPY_FILE ${PROJECT_BINARY_DIR}/generated/${output}.new ${PROJECT_BINARY_DIR}/generated/${output} ONLY_IF_DIFFERENT)
endfunction()
embed_headers(moments_headers.inc include/headrace/moments_cell.h include/headrace/moments_status.h
              include/headrace/detail/moments_scalars.h include/headrace/detail/moments_math-inl.h src/moments/jobs.h
              src/moments/balance_job.h src/moments/course.h src/moments/wheeler_math-inl.h
              src/moments/balance_math-inl.h src/moments/step_math-inl.h src/moments/cuda/balances.cuh)

if("90a" IN_LIST HEADRACE_CUDA_ARCHITECTURES)
  target_compile_definitions(headrace_cuda PRIVATE HEADRACE_HOPPER)
endif()
target_link_libraries(headrace_cuda PRIVATE headrace fmt::fmt ${HEADRACE_CUBLAS} ${CMAKE_DL_LIBS})
target_link_options(headrace_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
# cuBLAS comes from the [cuda13] extra if that is installed, and otherwise from the toolkit or the system.
set_target_properties(headrace_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Static
                      INSTALL_RPATH "$ORIGIN;$ORIGIN/../../nvidia/cu13/lib;${cuda_libraries}")
install(TARGETS headrace_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
