target_sources(tegula PRIVATE broadcast.cc cpu.cc)
tegula_add_cuda(KERNELS cuda.cu STUB no_cuda.cc)
