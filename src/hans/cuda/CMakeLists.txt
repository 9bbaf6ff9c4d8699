tegula_add_cuda(KERNELS decode.cu encode.cu find_rows.cu index.cu PLANNER plan.cc STUB no_cuda.cc)
