target_sources(tegula PRIVATE
  frame.cc
  header.cc
  cpu/checksum.cc
  cpu/choose.cc
  cpu/decode_block.cc
  cpu/encode_block.cc
  cpu/run.cc
)
tegula_add_cuda(KERNELS cuda/decode.cu cuda/encode.cu STUB cuda/no_cuda.cc)
