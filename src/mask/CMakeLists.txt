target_sources(tegula PRIVATE cpu/bits.cc cpu/blend.cc cpu/compare.cc cpu/run.cc mask.cc scalar.cc)
tegula_add_cuda(KERNELS cuda/compare.cu cuda/count.cu cuda/where.cu STUB cuda/no_cuda.cc)
