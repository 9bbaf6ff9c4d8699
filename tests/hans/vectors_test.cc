// The buffers that Ascend's kernels produce.
#include <gtest/gtest.h>

#include <cstring>
#include <fstream>

#include "hans/check.h"
#include "support/shared_data.h"

namespace tegula::testing {
namespace {

Bytes ReadFile(const std::filesystem::path& path) {
  Bytes bytes(std::filesystem::file_size(path));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return bytes;
}

struct Vector {
  explicit Vector(const nlohmann::json& entry)
      : name(entry["name"]), options{entry["statistic"], entry["reshuff"], entry["max_cores"]} {
    const std::filesystem::path folder = SharedPath("vectors/hans") / name;
    const DType dtype = entry["dtype"] == "bf16"   ? DType::kBF16
                        : entry["dtype"] == "fp16" ? DType::kF16
                                                   : DType::kF32;
    input = HostTensor::Dense(dtype, {entry["n"].get<int64_t>()});
    input.storage = ReadFile(folder / "input.bin");
    coded = {std::vector<int32_t>(hans::kSymbols), ReadFile(folder / "mantissa.bin"),
             ReadFile(folder / "fixed.bin"), ReadFile(folder / "var.bin")};
    std::memcpy(coded.pdf.data(), ReadFile(folder / "pdf.bin").data(), 4 * coded.pdf.size());
  }

  std::string name;
  hans::Options options;
  HostTensor input;
  Coded coded;  // With 0 in the undefined bytes.
};

class HansVectors : public ::testing::Test {
 protected:
  void SetUp() override {
    std::ifstream manifest(SharedPath("vectors/hans/manifest.json"));
    if (!manifest) GTEST_SKIP() << "../shared is absent";
    const nlohmann::json entries = nlohmann::json::parse(manifest)["vectors"];
    for (const nlohmann::json& entry : entries) vectors_.emplace_back(entry);
    ASSERT_FALSE(vectors_.empty());
  }

  std::vector<Vector> vectors_;
};

TEST_F(HansVectors, AreWhatTheReferenceWritesAndReads) {
  for (const auto& [name, options, input, expected] : vectors_) {
    SCOPED_TRACE(name);
    Coded coded{expected.pdf, Bytes(expected.mantissa.size()), Bytes(expected.fixed.size()),
                Bytes(expected.var.size())};
    ReferenceEncode(input.storage, SizeOf(input.dtype), options, coded);
    ExpectSameBuffers(coded, expected);
    Bytes decoded(input.storage.size());
    EXPECT_TRUE(ReferenceDecode(expected, SizeOf(input.dtype), options.reshuff, decoded));
    EXPECT_TRUE(decoded == input.storage);
  }
}

TEST_F(HansVectors, AreMatchedByteForByteAndDecoded) {
  for (const auto& [name, options, input, expected] : vectors_) {
    SCOPED_TRACE(name);
    ExpectCodes(input, options, expected, 0, std::byte{0});
  }
}

TEST_F(HansVectors, DecodeWhateverTheUndefinedBytesHold) {
  for (const auto& [name, options, input, zeroed] : vectors_) {
    SCOPED_TRACE(name);
    Coded coded = Expected(input, options, zeroed.fixed.size(), zeroed.pdf);
    coded.var.resize(zeroed.var.size(), kUntouched);
    const DeviceCoded device(coded);
    EXPECT_TRUE(DecodeOnDevice(device.buffers(), input.dtype, input.shape[0], options.reshuff) ==
                input.storage);
  }
}

}  // namespace
}  // namespace tegula::testing
