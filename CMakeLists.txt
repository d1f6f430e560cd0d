cmake_minimum_required(VERSION 3.26)
project(jaxops LANGUAGES NONE)

set(JAXOPS_CUDA AUTO CACHE STRING "Build the CUDA extension: AUTO, ON or OFF")
string(TOUPPER "${JAXOPS_CUDA}" JAXOPS_CUDA)
if(NOT JAXOPS_CUDA MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "JAXOPS_CUDA is '${JAXOPS_CUDA}'. Use AUTO, ON or OFF.")
endif()
if(JAXOPS_CUDA STREQUAL "OFF")
  return()
endif()

# CMake looks for nvcc in CUDACXX and on the PATH, but not where NVIDIA's installers put it.
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(nvcc nvcc PATHS "$ENV{CUDA_HOME}/bin" "$ENV{CUDA_PATH}/bin" /usr/local/cuda/bin)
  if(nvcc)
    set(ENV{CUDACXX} "${nvcc}")
  endif()
endif()
include(CheckLanguage)
check_language(CUDA)
set(problem "")
if(CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(default_architectures TRUE)
  endif()
  enable_language(CXX CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    set(problem "nvcc ${CMAKE_CUDA_COMPILER_VERSION} is too old")
  endif()
else()
  set(problem "no working nvcc was found")
endif()
if(problem)
  if(JAXOPS_CUDA STREQUAL "ON")
    message(FATAL_ERROR "JAXOPS_CUDA is ON, but ${problem}. Point CUDACXX at nvcc 12 or later.")
  endif()
  message(STATUS "jaxops: ${problem}; building without the CUDA extension")
  return()
endif()

if(default_architectures)
  set(architectures 75-real 80-real 90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures" FORCE)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_package(CUDAToolkit REQUIRED)

if(NOT XLA_FFI_INCLUDE_DIR)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
    OUTPUT_VARIABLE jaxlib_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(XLA_FFI_INCLUDE_DIR "${jaxlib_dir}/include")
endif()

# Toolkits before 13.1 bring a CCCL without cuda::fast_mod_div.
if(NOT CCCL_INCLUDE_DIR)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.metadata as m; print(m.distribution('nvidia-cuda-cccl').locate_file(''))"
    OUTPUT_VARIABLE packages_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(CCCL_INCLUDE_DIR "${packages_dir}/nvidia/cu13/include/cccl")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cuda/*.cc cuda/*.cu)
nanobind_add_module(_cuda STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_cuda PRIVATE cuda "${CCCL_INCLUDE_DIR}")
target_include_directories(_cuda SYSTEM PRIVATE "${XLA_FFI_INCLUDE_DIR}")
target_compile_features(_cuda PRIVATE cxx_std_17 cuda_std_17)
target_compile_options(_cuda PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Xfatbin=-compress-all>
  $<$<COMPILE_LANGUAGE:CXX>:-Wall>)
target_link_libraries(_cuda PRIVATE CUDA::cudart_static)
install(TARGETS _cuda LIBRARY DESTINATION jaxops)
