# The optional CUDA back end.

set(TEGULA_HAS_CUDA OFF)
if(TEGULA_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()

# Distributions still ship an nvcc without C++20, which must not stop the rest from building.
if(TEGULA_CUDA AND CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner)
  if(nvcc_banner MATCHES "release ([0-9]+)" AND CMAKE_MATCH_1 GREATER_EQUAL 12)
    set(TEGULA_HAS_CUDA ON)
  else()
    message(WARNING "${CMAKE_CUDA_COMPILER} is not nvcc 12 or later, so CUDA is left out")
  endif()
endif()

if(TEGULA_HAS_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Code for sm_80 runs on every 8.x card, and the driver compiles sm_90's PTX for newer ones.
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # The library names the static runtime itself.
  enable_language(CUDA)
  tegula_require(CUDAToolkit "the CUDA toolkit, version 12 or later" 12)

  # CMake 3.25 knows no C++20 for nvcc. clang-tidy cannot read nvcc's commands, so it is left to
  # find these files in the emulated build.
  add_library(tegula_kernels OBJECT)
  set_target_properties(tegula_kernels PROPERTIES CUDA_STANDARD_REQUIRED OFF
                                                  EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(tegula_kernels PRIVATE
    -std=c++20 --expt-relaxed-constexpr -Xcompiler=-fvisibility=hidden -Xfatbin=-compress-all)
  target_include_directories(tegula_kernels PRIVATE include src)
endif()
message(STATUS "tegula's CUDA back end: ${TEGULA_HAS_CUDA}")

# Registers a family's CUDA code.
#   KERNELS  .cu files. nvcc compiles them into the library, and every test build also compiles
#            them as C++ for the emulated warps.
#   PLANNER  Host code that every build has, so that a call can be planned with no card.
#   STUB     Takes the place of KERNELS in a library without CUDA. It may define only functions
#            that KERNELS define too.
function(tegula_add_cuda)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "KERNELS;PLANNER;STUB")
  list(TRANSFORM arg_KERNELS PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set_property(GLOBAL APPEND PROPERTY TEGULA_KERNELS ${arg_KERNELS})
  target_sources(tegula PRIVATE ${arg_PLANNER})
  if(TEGULA_HAS_CUDA)
    target_sources(tegula_kernels PRIVATE ${arg_KERNELS})
  else()
    target_sources(tegula PRIVATE ${arg_STUB})
  endif()
endfunction()
