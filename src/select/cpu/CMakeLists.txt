target_sources(tegula PRIVATE
  extreme_route.cc
  filter_route.cc
  lanes_route.cc
  plan.cc
  row_route.cc
  run.cc
  scratch.cc
  slice_group.cc
  span_extreme.cc
  span_scan.cc
  span_select.cc
)

# GCC otherwise packs the scalar state of the kernels into vectors, which lengthens every step.
set_source_files_properties(lanes_route.cc span_extreme.cc span_scan.cc span_select.cc
  TARGET_DIRECTORY tegula PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
