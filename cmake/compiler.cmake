# Flags for all host code.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)

set(c_flags -Wall -Wextra)
if(TIERCEL_WERROR)
  list(APPEND c_flags -Werror)
endif()
# Without contraction, results do not depend on whether the processor has fused multiply-add.
list(APPEND c_flags -ffp-contract=off)
if(TIERCEL_SANITIZE)
  list(APPEND c_flags -fsanitize=${TIERCEL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # Instrumented code compiles in half the time of -O2. Warnings are left to the plain build.
  list(APPEND c_flags -O1 -w)
  add_link_options(-fsanitize=${TIERCEL_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>")
add_link_options(LINKER:--as-needed)

if(TIERCEL_RELOCATABLE)
  # The older kind of search path also serves the libraries that our libraries need.
  add_link_options(LINKER:--disable-new-dtags)
  set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
  set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
