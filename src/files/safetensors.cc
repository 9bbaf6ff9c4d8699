#include "files/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "core/message.h"
#include "files/text.h"

namespace tegula::files {
namespace {

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The safetensors library's own limit.
constexpr int kMaxNesting = 32;                    // The format itself uses three levels.

// In the order of DType.
constexpr std::string_view kTypeNames[kDTypeCount] = {"BOOL",    "U8",  "I8",   "U16", "I16",
                                                      "U32",     "I32", "U64",  "I64", "F8_E4M3",
                                                      "F8_E5M2", "F16", "BF16", "F32", "F64"};

template <class... Parts>
[[noreturn]] void FailDamaged(std::string_view name, const Parts&... parts) {
  Fail<CorruptData>(name, "the safetensors header is damaged: ", parts...,
                    "; copy or save the file again");
}

// One member of the header, before it is checked against the file.
struct Entry {
  std::string name;
  std::optional<std::string> type;
  std::optional<std::vector<int64_t>> shape;
  std::optional<std::vector<int64_t>> offsets;
};

// Takes the parser's events as they come. No tree is built, so memory follows the number of valid
// tensors, and a header is refused at its first wrong value. Metadata and unknown fields are passed
// over.
class HeaderReader final : public nlohmann::json::json_sax_t {
 public:
  HeaderReader(std::string_view name, std::string_view data) : name_(name), data_(data) {}

  std::vector<StoredTensor> TakeTensors() { return std::move(tensors_); }

  bool start_object(size_t) override {
    if (depth_ >= kInEntry) OtherValue();
    return Descend();
  }

  bool end_object() override {
    if (--depth_ == kInHeader && !InMetadata()) AddTensor();
    return true;
  }

  bool start_array(size_t) override {
    if (auto* list = List(); list != nullptr && depth_ == kInEntry) {
      list->emplace();
    } else {
      OtherValue();
    }
    return Descend();
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool key(std::string& text) override {
    if (depth_ == kInHeader) entry_ = {text};
    if (depth_ == kInEntry) field_ = text;
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ != kInEntry || field_ != "dtype") return OtherValue();
    entry_.type = text;
    return true;
  }

  bool number_unsigned(uint64_t number) override {
    auto* list = List();
    if (depth_ != kInList || list == nullptr || !*list || number > INT64_MAX) return OtherValue();
    if ((*list)->size() == kMaxStoredRank) {
      FailEntry("has over ", kMaxStoredRank, " numbers in its ", field_);
    }
    (*list)->push_back(static_cast<int64_t>(number));
    return true;
  }

  bool null() override { return OtherValue(); }
  bool boolean(bool) override { return OtherValue(); }
  bool number_integer(int64_t) override { return OtherValue(); }
  bool number_float(double, const std::string&) override { return OtherValue(); }
  bool binary(binary_t&) override { return OtherValue(); }

  bool parse_error(size_t position, const std::string&, const nlohmann::json::exception&) override {
    FailDamaged(name_, "it is not valid JSON at byte ", position);
  }

 private:
  // Values of `depth_`.
  static constexpr int kInHeader = 1;
  static constexpr int kInEntry = 2;
  static constexpr int kInList = 3;

  bool InMetadata() const { return entry_.name == "__metadata__"; }

  // The list that the current field fills, if it is one.
  std::optional<std::vector<int64_t>>* List() {
    if (depth_ < kInEntry || InMetadata()) return nullptr;
    return field_ == "shape" ? &entry_.shape : field_ == "data_offsets" ? &entry_.offsets : nullptr;
  }

  bool Descend() {
    if (++depth_ > kMaxNesting) FailDamaged(name_, "it nests over ", kMaxNesting, " levels deep");
    return true;
  }

  // Meets a value that is no part of a tensor's description.
  bool OtherValue() {
    if (depth_ < kInHeader) FailDamaged(name_, "it is not a JSON object");
    if (InMetadata()) return true;
    if (depth_ == kInHeader) FailEntry("is not a JSON object");
    if (field_ == "dtype") FailEntry("needs a string as its dtype");
    if (List() != nullptr) FailEntry("needs a list of integers from 0 to 2^63 - 1 as its ", field_);
    return true;
  }

  void AddTensor() {
    if (!entry_.type || !entry_.shape || !entry_.offsets || entry_.offsets->size() != 2) {
      FailEntry("needs a dtype, a shape and two data_offsets");
    }
    StoredTensor tensor{.name = entry_.name, .type = *entry_.type, .shape = *entry_.shape};
    tensor.bytes = BytesBetween(entry_.offsets->front(), entry_.offsets->back());
    if (const auto* known = std::ranges::find(kTypeNames, tensor.type);
        known != std::end(kTypeNames)) {
      const auto dtype = static_cast<DType>(known - kTypeNames);
      if (StoredBytes(tensor.shape, SizeOf(dtype)) != tensor.bytes.size()) {
        FailEntry("has ", tensor.bytes.size(), " bytes, which does not fit ", tensor.type,
                  " of shape [", Join(tensor.shape), "]");
      }
      tensor.dtype = dtype;
    }
    if (!names_.insert(tensor.name).second) FailEntry("appears twice");
    tensors_.push_back(std::move(tensor));
  }

  std::string_view BytesBetween(uint64_t begin, uint64_t end) const {
    if (begin > end) FailEntry("ends at offset ", end, ", before it begins at ", begin);
    if (end > data_.size()) {
      Fail<CorruptData>(name_, "the file is cut short: tensor ", Quoted(entry_.name),
                        " ends at offset ", end, ", but the data has ", data_.size(),
                        " bytes; copy or save it again");
    }
    return data_.substr(begin, end - begin);
  }

  template <class... Parts>
  [[noreturn]] void FailEntry(const Parts&... parts) const {
    FailDamaged(name_, Concat("tensor ", Quoted(entry_.name), " ", parts...));
  }

  std::string_view name_;
  std::string_view data_;
  int depth_ = 0;
  Entry entry_;
  std::string field_;
  std::unordered_set<std::string> names_;
  std::vector<StoredTensor> tensors_;
};

// `tensors` is in the order of the data.
void CheckNoOverlap(std::string_view name, const std::vector<StoredTensor>& tensors) {
  const StoredTensor* before = nullptr;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.bytes.empty()) continue;
    if (before != nullptr && tensor.bytes.data() < before->bytes.data() + before->bytes.size()) {
      FailDamaged(name, "tensors ", Quoted(before->name), " and ", Quoted(tensor.name), " overlap");
    }
    before = &tensor;
  }
}

uint64_t HeaderLength(std::string_view file) {
  uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  return length;
}

}  // namespace

bool LooksLikeSafetensors(std::string_view start) {
  const size_t first = start.find_first_not_of(" \t\r\n", kLengthBytes);
  return first != start.npos && start[first] == '{';
}

std::vector<StoredTensor> ReadSafetensors(std::string_view name, std::string_view file) {
  const uint64_t length = HeaderLength(file);
  file.remove_prefix(kLengthBytes);
  if (length > kMaxHeaderBytes) {
    Fail<CorruptData>(name, "the safetensors header claims ", length, " bytes; the limit is ",
                      kMaxHeaderBytes);
  }
  if (length > file.size()) {
    Fail<CorruptData>(name, "the file is cut short: the header needs ", length, " bytes, but ",
                      file.size(), " are left; copy or save it again");
  }
  HeaderReader reader(name, file.substr(length));
  nlohmann::json::sax_parse(file.data(), file.data() + length, &reader);
  std::vector<StoredTensor> tensors = reader.TakeTensors();
  std::ranges::sort(tensors, {}, [](const StoredTensor& tensor) { return tensor.bytes.data(); });
  CheckNoOverlap(name, tensors);
  return tensors;
}

void WriteSafetensors(std::vector<NamedTensor> tensors, OutputFile& file) {
  // The format allows no gaps, so the widest elements go first to keep every tensor aligned.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const NamedTensor& tensor) { return SizeOf(tensor.dense.dtype); });
  std::vector<std::string> entries;
  size_t offset = 0;
  for (const auto& [name, dense] : tensors) {
    const size_t end = offset + BytesOf(dense).size();
    entries.push_back(Concat(
        JsonString(name), R"(:{"dtype":")", kTypeNames[static_cast<int>(dense.dtype)],
        R"(","shape":[)", Join(dense.shape, ","), R"(],"data_offsets":[)", offset, ",", end, "]}"));
    offset = end;
  }
  std::string header = '{' + Join(entries, ",") + '}';
  header.append(-header.size() % sizeof(uint64_t), ' ');
  const uint64_t length = header.size();
  file.Write({reinterpret_cast<const char*>(&length), kLengthBytes});
  file.Write(header);
  for (const NamedTensor& tensor : tensors) file.Write(BytesOf(tensor.dense));
}

}  // namespace tegula::files
