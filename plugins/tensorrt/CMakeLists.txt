# The TensorRT plugin. The main build takes it in where the SDK is found, and it also builds alone.
cmake_minimum_required(VERSION 3.22)
project(tiercel_tensorrt LANGUAGES CXX)
include(GNUInstallDirs)

find_path(TIERCEL_TENSORRT_INCLUDE NvInfer.h HINTS ${TensorRT_ROOT} PATH_SUFFIXES include REQUIRED)
find_path(TIERCEL_TENSORRT_CUDA cuda_runtime_api.h REQUIRED PATH_SUFFIXES include
  HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} /usr/local/cuda)

add_library(tiercel_tensorrt MODULE context.cpp files.cpp network.cpp plan.cpp support.cpp)
foreach(name nvinfer nvinfer_plugin nvonnxparser)
  find_library(TIERCEL_TENSORRT_${name} ${name} HINTS ${TensorRT_ROOT} PATH_SUFFIXES lib REQUIRED)
  target_link_libraries(tiercel_tensorrt PRIVATE ${TIERCEL_TENSORRT_${name}})
endforeach()
target_include_directories(tiercel_tensorrt PRIVATE ../../include)
target_include_directories(tiercel_tensorrt SYSTEM PRIVATE ${TIERCEL_TENSORRT_INCLUDE} ${TIERCEL_TENSORRT_CUDA})
target_compile_options(tiercel_tensorrt PRIVATE -Wall -Wextra)
set_target_properties(tiercel_tensorrt PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS tiercel_tensorrt DESTINATION ${CMAKE_INSTALL_LIBDIR})
