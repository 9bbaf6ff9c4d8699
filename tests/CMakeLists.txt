tegula_require(GTest "apt install libgtest-dev libgmock-dev" CONFIG)
tegula_require(nlohmann_json "apt install nlohmann-json3-dev" CONFIG)

# Tests spend their time in the library, so they are compiled for a short build.
add_compile_options($<$<CONFIG:Release>:-O1>)

# Test code that names no back end. It is compiled once, and linked with each back end's
# support/backend.h into a program of its own.
add_library(any_backend_tests OBJECT
  support/elements.cc
  support/host_tensor.cc
  support/shared_data.cc
)
target_compile_definitions(any_backend_tests PRIVATE
  TEGULA_SHARED_DIR="${PROJECT_SOURCE_DIR}/../shared")
target_include_directories(any_backend_tests PUBLIC
  ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(any_backend_tests PUBLIC GTest::gmock_main nlohmann_json::nlohmann_json)

# Those tests on the CPU, and the tests that need no device.
add_executable(cpu_tests support/cpu_backend.cc)
target_link_libraries(cpu_tests PRIVATE any_backend_tests tegula::tegula)
add_test(NAME cpu_tests COMMAND cpu_tests)

tegula_add_subdirectories()
