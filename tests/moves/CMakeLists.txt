target_sources(any_backend_tests PRIVATE
  broadcast_test.cc
  harness.cc
  layout_test.cc
  mask_checks.cc
  move_checks.cc
  mask_test.cc
  shared_cases_test.cc
)
target_sources(cpu_tests PRIVATE arguments_test.cc)
