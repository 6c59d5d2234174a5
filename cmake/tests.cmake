# Each tests/unit/test_*.c is a cmocka program, and each tests/tools/*.c a helper of the Python
# tests. The benchmarks' programs and the examples are built with them.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
file(GLOB support CONFIGURE_DEPENDS tests/support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC tests)
target_link_libraries(test_support PUBLIC tiercel_static PkgConfig::CMOCKA)

file(GLOB programs CONFIGURE_DEPENDS tests/unit/test_*.c tests/tools/*.c bench/*.c examples/*.c)
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE test_support)
  install(TARGETS ${name} COMPONENT tests EXCLUDE_FROM_ALL)
  if(name MATCHES "^test_")
    add_test(NAME ${name} COMMAND ${name})
  endif()
endforeach()
