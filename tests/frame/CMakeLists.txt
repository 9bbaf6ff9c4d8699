find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "tegula's tests need xxHash. Install it with: apt install libxxhash-dev")
endif()
target_include_directories(any_backend_tests SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(any_backend_tests PRIVATE
  TEGULA_GOLDEN_FRAMES="${CMAKE_CURRENT_SOURCE_DIR}/golden")
target_sources(any_backend_tests PRIVATE
  check.cc
  damage_test.cc
  golden_test.cc
  plain_decoder.cc
  round_trip_test.cc
)
target_sources(cpu_tests PRIVATE range_test.cc threads_test.cc)
