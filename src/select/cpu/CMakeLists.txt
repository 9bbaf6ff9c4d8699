target_sources(tegula PRIVATE run.cc)
