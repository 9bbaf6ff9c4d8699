# The benchmark times the reference too, so it is optimised as the library is.
add_library(hans_reference STATIC reference.cc)
target_include_directories(hans_reference PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
target_compile_options(hans_reference PRIVATE $<$<CONFIG:Release>:-O3>)

target_sources(any_backend_tests PRIVATE check.cc errors_test.cc property_test.cc vectors_test.cc)
target_link_libraries(any_backend_tests PUBLIC hans_reference)
target_sources(cuda_only_tests PRIVATE cuda_test.cc)

add_executable(bench_hans ${PROJECT_SOURCE_DIR}/bench/hans.cc)
target_link_libraries(bench_hans PRIVATE hans_reference tegula::tegula)
set_target_properties(bench_hans PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
