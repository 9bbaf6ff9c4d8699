target_sources(tegula PRIVATE hans.cc layout.cc ranks.cc)
add_subdirectory(cpu)
add_subdirectory(cuda)
