# What pip builds: the library and the command, which it installs inside the Python package.
cmake_minimum_required(VERSION 3.22)
project(tiercel_python LANGUAGES NONE)

set(TIERCEL_INSTALLED "" CACHE PATH "Take what was installed or unpacked here, and compile nothing")
if(TIERCEL_INSTALLED)
  file(REAL_PATH ${TIERCEL_INSTALLED}/lib/libtiercel.so.0 library)
  install(FILES ${library} DESTINATION lib RENAME libtiercel.so.0)
  install(PROGRAMS ${TIERCEL_INSTALLED}/bin/tiercel DESTINATION bin)
  install(DIRECTORY ${TIERCEL_INSTALLED}/share/licenses DESTINATION share)
  return()
endif()

set(root ${PROJECT_SOURCE_DIR}/..)
# The same CUDA compiler as for make, unless one was chosen.
if(NOT DEFINED TIERCEL_CUDA AND NOT CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${root}/scripts/cuda-compiler.sh OUTPUT_VARIABLE flags
    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  if(flags MATCHES "CMAKE_CUDA_COMPILER=(.+)")
    set(CMAKE_CUDA_COMPILER ${CMAKE_MATCH_1} CACHE FILEPATH "")
  else()
    set(TIERCEL_CUDA OFF CACHE STRING "")
  endif()
endif()
# For this machine's GPU, which is quicker. An image that is built without one may run on any.
execute_process(COMMAND nvidia-smi --list-gpus RESULT_VARIABLE no_gpu OUTPUT_QUIET ERROR_QUIET)
if(NOT no_gpu)
  set(TIERCEL_CUDA_TARGETS native CACHE STRING "")
endif()

set(TIERCEL_RELOCATABLE ON CACHE BOOL "")
add_subdirectory(${root} tiercel)
