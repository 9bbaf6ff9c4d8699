target_sources(tegula PRIVATE decode.cc encode.cc entry.cc layout.cc ranks.cc)
add_subdirectory(cpu)
add_subdirectory(cuda)
