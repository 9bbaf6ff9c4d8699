target_sources(tegula PRIVATE select.cc)
add_subdirectory(cpu)
add_subdirectory(cuda)
