# The fuzz targets. Any compiler builds replay_fuzz; the fuzzer needs clang and the fuzz preset.
add_library(cli_parts STATIC $<FILTER:$<TARGET_OBJECTS:tiercel>,EXCLUDE,/main\\.c>)
set_target_properties(cli_parts PROPERTIES LINKER_LANGUAGE C)
add_dependencies(cli_parts tiercel)

file(GLOB targets CONFIGURE_DEPENDS tests/fuzz/*_targets.c)
add_library(fuzz_targets STATIC tests/fuzz/fuzz.c ${targets})
target_include_directories(fuzz_targets SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/schema)
target_link_libraries(fuzz_targets PUBLIC cli_parts test_support)
add_dependencies(fuzz_targets tiercel_schema)

add_executable(replay_fuzz tests/fuzz/replay.c)
target_link_libraries(replay_fuzz PRIVATE fuzz_targets)
install(TARGETS replay_fuzz COMPONENT tests EXCLUDE_FROM_ALL)

# Not built by default, but in the list of commands that the linter goes by.
file(GLOB mutators CONFIGURE_DEPENDS tests/fuzz/mutate_*.c)
add_executable(fuzzer EXCLUDE_FROM_ALL tests/fuzz/libfuzzer.c ${mutators})
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# Watching the mutators and the check of plans would slow the fuzzer and teach it nothing.
if(TIERCEL_SANITIZE MATCHES fuzzer)
  set_source_files_properties(${mutators} tests/support/plan_check.c PROPERTIES
    COMPILE_OPTIONS "-fno-sanitize=all;-O2")
endif()
