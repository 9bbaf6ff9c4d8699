target_sources(tegula PRIVATE plan.cc)
