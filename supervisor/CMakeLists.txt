sotto_library(sotto_supervisor . sotto_runtime ${CMAKE_DL_LIBS})
# libseccomp is loaded only for as long as a filter is being compiled.
pkg_check_modules(libseccomp REQUIRED QUIET libseccomp)
target_include_directories(sotto_supervisor SYSTEM PRIVATE ${libseccomp_INCLUDE_DIRS})
