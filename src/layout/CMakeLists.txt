target_sources(tegula PRIVATE cpu/run.cc layout.cc tile.cc)
tegula_add_cuda(KERNELS cuda.cu STUB no_cuda.cc)
