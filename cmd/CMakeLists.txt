sotto_library(sotto_cmd . sotto_modules ${CMAKE_DL_LIBS})
# libcurl is loaded when a command first calls a node, so that a node never pays for it.
target_include_directories(sotto_cmd SYSTEM PRIVATE ${libcurl_INCLUDE_DIRS})

add_executable(sotto main.c)
target_link_libraries(sotto sotto_cmd)
set_target_properties(sotto PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
