#include "files/tensor_file.h"

#include "core/message.h"
#include "files/npy.h"
#include "files/safetensors.h"

namespace tegula::files {
namespace {

struct ForeignFormat {
  std::string_view magic;
  std::string_view advice;
};

constexpr std::string_view kPickleAdvice =
    "this is a Python pickle, which tegula never loads; save the data with np.save or safetensors";

// What users are likely to pass by mistake.
constexpr ForeignFormat kForeignFormats[] = {
    {"PK",
     "this is a zip archive; for an .npz, pipe one array in with `unzip -p FILE NAME.npy | tegula "
     "median -`, and for a PyTorch checkpoint, save it with safetensors"},
    {"\x80\x02", kPickleAdvice},
    {"\x80\x03", kPickleAdvice},
    {"\x80\x04", kPickleAdvice},
    {"\x80\x05", kPickleAdvice},
    {"\x1f\x8b", "this is gzip data; pipe it in with `zcat FILE | tegula median -`"},
    {"\x28\xb5\x2f\xfd", "this is zstd data; pipe it in with `zstdcat FILE | tegula median -`"},
    {"version https://git-lfs", "this is a Git LFS pointer; fetch the data with `git lfs pull`"},
};

Format DetectFormat(std::string_view name, std::string_view start) {
  if (start.starts_with(kNpyMagic)) return Format::kNpy;
  // This comes before the foreign formats, since a header's length can spell a short magic number.
  if (LooksLikeSafetensors(start)) return Format::kSafetensors;
  if (start.empty()) Fail<CorruptData>(name, "the file is empty; pass a .npy or .safetensors file");
  for (const auto& [magic, advice] : kForeignFormats) {
    if (start.starts_with(magic)) Fail<CorruptData>(name, advice);
  }
  Fail<CorruptData>(name, "this is neither a .npy nor a .safetensors file, by its first bytes");
}

}  // namespace

TensorFile::TensorFile(const std::string& path, std::optional<DType> read_as)
    : mapping_(path, [](auto name, auto start) { DetectFormat(name, start); }),
      format_(DetectFormat(name(), mapping_.bytes())) {
  if (format_ == Format::kNpy) {
    tensors_.push_back(ReadNpy(name(), mapping_.bytes(), read_as));
  } else if (read_as) {
    Fail<InvalidType>(name(), "a .safetensors file states its dtypes; leave out --dtype");
  } else {
    tensors_ = ReadSafetensors(name(), mapping_.bytes());
  }
}

size_t TensorFile::TrailingBytes() const {
  const std::string_view file = mapping_.bytes();
  size_t trailing = tensors_.empty() ? 0 : file.size();
  for (const StoredTensor& tensor : tensors_) {
    const size_t end = tensor.bytes.data() - file.data() + tensor.bytes.size();
    trailing = std::min(trailing, file.size() - end);
  }
  return trailing;
}

}  // namespace tegula::files
