# The engines beside the native one. Each is built where its headers are found.

# ONNX Runtime is loaded at run time, so only its headers are needed here.
find_path(TIERCEL_ONNXRUNTIME_INCLUDE onnxruntime_c_api.h
  HINTS ${PROJECT_SOURCE_DIR}/build/onnxruntime/include $ENV{CONDA_PREFIX}/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_CMAKE_FIND_ROOT_PATH
  DOC "The folder of onnxruntime_c_api.h, from ONNX Runtime 1.18 or newer")
if(EXISTS ${TIERCEL_ONNXRUNTIME_INCLUDE}/onnxruntime_c_api.h)
  file(GLOB onnxruntime CONFIGURE_DEPENDS src/engine/onnxruntime/*.c)
  list(FILTER onnxruntime EXCLUDE REGEX "/absent\\.c$")
  target_sources(tiercel_static PRIVATE ${onnxruntime})
  set_source_files_properties(${onnxruntime} PROPERTIES
    COMPILE_OPTIONS "-isystem${TIERCEL_ONNXRUNTIME_INCLUDE}")
else()
  message(STATUS "Building without ONNX Runtime")
  target_sources(tiercel_static PRIVATE src/engine/onnxruntime/absent.c)
endif()

find_path(TIERCEL_TENSORRT_INCLUDE NvInfer.h HINTS ${TensorRT_ROOT} PATH_SUFFIXES include)
option(TIERCEL_TENSORRT "Build the TensorRT plugin where version 10 or 11 of its SDK is found" ON)
if(TIERCEL_TENSORRT AND TIERCEL_TENSORRT_INCLUDE AND TIERCEL_CUDA AND NOT TIERCEL_RELOCATABLE)
  file(STRINGS ${TIERCEL_TENSORRT_INCLUDE}/NvInferVersion.h known_version
    REGEX "define (NV_TENSORRT_MAJOR|TRT_MAJOR_ENTERPRISE) 1[01]( |$)")
  # A system may have the headers without the parser, and that must not stop the build.
  find_library(TIERCEL_TENSORRT_nvonnxparser nvonnxparser HINTS ${TensorRT_ROOT} PATH_SUFFIXES lib)
  find_library(TIERCEL_TENSORRT_nvinfer_plugin nvinfer_plugin HINTS ${TensorRT_ROOT} PATH_SUFFIXES lib)
  if(known_version AND TIERCEL_TENSORRT_nvonnxparser AND TIERCEL_TENSORRT_nvinfer_plugin)
    add_subdirectory(plugins/tensorrt)
  endif()
endif()
