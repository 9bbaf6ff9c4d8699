// Opens a file of tensors, whichever format its first bytes show.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "files/mapped_file.h"
#include "files/stored_tensor.h"

namespace tegula::files {

enum class Format { kNpy, kSafetensors };

class TensorFile {
 public:
  // `path` is as for `MappedFile`, and `read_as` as for `ReadNpy`. Throws `FileError`,
  // `CorruptData`, or `InvalidType` over `read_as`. Only the header is read.
  TensorFile(const std::string& path, std::optional<DType> read_as);

  const MappedFile& mapping() const { return mapping_; }
  const std::string& name() const { return mapping_.name(); }
  Format format() const { return format_; }
  const std::vector<StoredTensor>& tensors() const { return tensors_; }

  // The number of bytes after the last tensor, as when `np.save` is called twice on one file.
  size_t TrailingBytes() const;

 private:
  MappedFile mapping_;
  Format format_;
  std::vector<StoredTensor> tensors_;
};

}  // namespace tegula::files
