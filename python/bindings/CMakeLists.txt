find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# NOMINSIZE: compiled for size, the conversions of arguments slow every small call.
nanobind_add_module(_core NB_DOMAIN headrace NB_SUPPRESS_WARNINGS NOMINSIZE module.cpp interpreter.cpp runtime.cpp
                    context.cpp communicator.cpp linalg.cpp eigh.cpp kernel.cpp estimators.cpp period.cpp moments.cpp
                    operators.cpp ad.cpp ad_plans.cpp ad_solvers.cpp)
target_compile_definitions(_core PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
target_compile_options(_core PRIVATE ${HEADRACE_WARNINGS})
target_link_libraries(_core PRIVATE headrace)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
nanobind_add_stub(_core_stub MODULE _core OUTPUT _core.pyi PYTHON_PATH $<TARGET_FILE_DIR:_core> DEPENDS _core)

install(TARGETS _core LIBRARY DESTINATION headrace)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION headrace)
