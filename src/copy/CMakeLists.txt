target_sources(tegula PRIVATE cpu/gather.cc cpu/transpose.cc)
