# Readers and writers of tensor files. Internal, and so far used by the program alone.
if(NOT TEGULA_BUILD_CLI)
  return()
endif()
tegula_require(nlohmann_json "apt install nlohmann-json3-dev" CONFIG)

add_library(tegula_files STATIC
  descriptor.cc
  mapped_file.cc
  npy.cc
  output_file.cc
  safetensors.cc
  stored_tensor.cc
  tensor_file.cc
  text.cc
)
target_include_directories(tegula_files PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tegula_files PUBLIC tegula::tegula PRIVATE nlohmann_json::nlohmann_json)
# Headers are short, so more optimisation would only lengthen the build.
target_compile_options(tegula_files PRIVATE $<$<CONFIG:Release>:-O1>)
