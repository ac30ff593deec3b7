pkg_check_modules(cmocka REQUIRED QUIET IMPORTED_TARGET cmocka)

sotto_library(sotto_test_support support sotto_runtime PkgConfig::cmocka)

# Every NAME_test.c is a program of its own: runtime/base/text_test.c gives runtime_base_text_test.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
foreach(source ${sources})
  string(REGEX REPLACE "\\.c$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} sotto_test_support sotto_cmd)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
endforeach()
