target_sources(tegula PRIVATE entry.cc quantile.cc select.cc sort.cc)

# A fused multiply-add would round quantiles differently from one machine to the next.
target_compile_options(tegula PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)

add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(cuda_sort)
