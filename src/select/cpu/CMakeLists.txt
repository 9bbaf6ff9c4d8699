target_sources(tegula PRIVATE
  extreme_route.cc
  filter_route.cc
  lanes_route.cc
  plan.cc
  row_route.cc
  run.cc
  scratch.cc
  slice_group.cc
  span_scan.cc
  span_select.cc
)
