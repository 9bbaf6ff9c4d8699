target_sources(tegula PRIVATE count.cc decode.cc encode.cc pack.cc plan.cc rank_table.cc unpack.cc)
