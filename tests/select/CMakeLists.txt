target_sources(any_backend_tests PRIVATE
  check.cc
  examples_test.cc
  property_test.cc
  reference.cc
  shared_cases_test.cc
)
