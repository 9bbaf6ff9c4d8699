// The .safetensors format: the length of a JSON header in 8 bytes, that header, then the data.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "files/output_file.h"
#include "files/stored_tensor.h"

namespace tegula::files {

// The format has no magic number, so this asks whether a JSON object starts after the length.
bool LooksLikeSafetensors(std::string_view start);

// Describes the tensors of a file that looks like safetensors, in the order of their data. Those of
// unknown dtypes are included. Throws `CorruptData`, in the name of `name`, if the header is
// malformed or past a limit, or if tensors overlap or leave the file.
std::vector<StoredTensor> ReadSafetensors(std::string_view name, std::string_view file);

struct NamedTensor {
  std::string name;
  ConstTensorView dense;
};

// The names must differ from each other.
void WriteSafetensors(std::vector<NamedTensor> tensors, OutputFile& file);

}  // namespace tegula::files
