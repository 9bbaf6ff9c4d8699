// Shares a frame's blocks among threads.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "copy/cpu/reader.h"
#include "core/workspace.h"
#include "frame/backends.h"
#include "frame/cpu/blocks.h"
#include "runtime/cpu.h"

namespace tegula::cpu {
namespace {

using namespace frame;

constexpr int64_t kTaskBlocks = 8;
constexpr int64_t kTaskBytes = kTaskBlocks * kBlockBytes;

int64_t TasksOf(const Geometry& geometry) { return DivCeil(geometry.Blocks(), kTaskBlocks); }

int ThreadsFor(const Geometry& geometry) {
  return static_cast<int>(std::min<int64_t>(GetNumThreads(), TasksOf(geometry)));
}

template <class Scratch>
size_t BytesFor(int threads) {
  Carver carver;
  carver.Take<Scratch>(threads);
  return carver.bytes();
}

struct EncoderScratch {
  BlockScratch block;
  std::byte gathered[kTaskBytes];  // The elements of a strided input.
  std::byte staged[kTaskBytes + kBlockSlack];
};

// A task's place in the frame is known only once those before it are coded. Tasks start in order,
// so the wait for them is short and always ends.
class Placement {
 public:
  explicit Placement(int64_t start) : end_(start) {}

  bool IsTurnOf(int64_t task) const { return turn_.load(std::memory_order_acquire) == task; }
  int64_t End() const { return end_.load(std::memory_order_relaxed); }

  // Returns where the task's `size` bytes start.
  int64_t Claim(int64_t task, int64_t size) {
    while (!IsTurnOf(task)) std::this_thread::yield();
    const int64_t start = End();
    end_.store(start + size, std::memory_order_relaxed);
    turn_.store(task + 1, std::memory_order_release);
    return start;
  }

 private:
  std::atomic<int64_t> turn_ = 0;
  std::atomic<int64_t> end_;
};

void EncodeTask(const Encoding& job, const Reader& reader, int64_t task, Placement& placement,
                EncoderScratch& scratch) {
  const Geometry& geometry = job.geometry;
  const int64_t first = task * kTaskBlocks;
  const int64_t blocks = std::min(kTaskBlocks, geometry.Blocks() - first);
  const int64_t bytes = std::min(kTaskBytes, geometry.bytes - task * kTaskBytes);
  const std::byte* const elements =
      reader.Read(task * kTaskBytes / job.type.size, bytes / job.type.size, scratch.gathered);

  const bool direct =
      placement.IsTurnOf(task) && placement.End() + bytes + kBlockSlack <= geometry.Bound();
  std::byte* const payloads = direct ? job.frame + placement.End() : scratch.staged;
  EncodedBlock encoded[kTaskBlocks];
  uint64_t hashes[kTaskBlocks];
  int64_t size = 0;
  for (int64_t i = 0; i < blocks; ++i) {
    const std::byte* const from = elements + i * kBlockBytes;
    const int length = geometry.BytesIn(first + i);
    encoded[i] = EncodeBlock(job.type, from, length, payloads + size,
                             {from + length, payloads + size}, scratch.block);
    hashes[i] = HashBytes(payloads + size, encoded[i].size);
    size += encoded[i].size;
  }

  int64_t end = placement.Claim(task, size);
  if (!direct) std::memcpy(job.frame + end, payloads, size);
  for (int64_t i = 0; i < blocks; ++i) {
    end += encoded[i].size;
    const IndexEntry entry = IndexEntry::Of(end, encoded[i].kind, hashes[i]);
    std::memcpy(job.frame + geometry.EntryAt(first + i), &entry, sizeof entry);
  }
}

IndexEntry EntryOf(const Decoding& job, int64_t block) {
  IndexEntry entry;
  std::memcpy(&entry, job.frame + job.geometry.EntryAt(block), sizeof entry);
  return entry;
}

Fault VerifyAndDecode(const Decoding& job, int64_t block, BlockScratch& scratch) {
  const Geometry& geometry = job.geometry;
  const IndexEntry entry = EntryOf(job, block);
  const int64_t begin = block == 0 ? geometry.PayloadsAt() : EntryOf(job, block - 1).End();
  const Fault fault = CheckPlace(geometry, block, begin, entry.End(), job.frame_bytes);
  if (fault != Fault::kNone) return fault;
  const auto size = static_cast<int>(entry.End() - begin);
  if (job.verify && HashBytes(job.frame + begin, size) != entry.Hash()) return Fault::kChecksum;
  return DecodeBlock(entry.GetKind(), job.frame + begin, size, geometry.element_size,
                     job.out + block * kBlockBytes, geometry.BytesIn(block), scratch);
}

}  // namespace

size_t EncodeFrameWorkspace(const Geometry& geometry) {
  return BytesFor<EncoderScratch>(ThreadsFor(geometry));
}

size_t DecodeFrameWorkspace(const Geometry& geometry) {
  return BytesFor<BlockScratch>(ThreadsFor(geometry));
}

int64_t EncodeFrame(const Encoding& job, const Header& header, const Context& context) {
  const int threads = ThreadsFor(job.geometry);
  const HostWorkspace workspace("compress", context.workspace, BytesFor<EncoderScratch>(threads));
  auto* const scratch = Carver(workspace.data()).Take<EncoderScratch>(threads);
  std::memcpy(job.frame, header.bytes, job.geometry.header_bytes);
  if (job.geometry.bytes == 0) return job.geometry.header_bytes;

  const Reader reader(job.input);
  Placement placement(job.geometry.PayloadsAt());
  ParallelFor(TasksOf(job.geometry), threads, [&](int64_t task, int worker) {
    EncodeTask(job, reader, task, placement, scratch[worker]);
  });
  return placement.End();
}

Verdict DecodeFrame(const Decoding& job, const Context& context) {
  const int threads = ThreadsFor(job.geometry);
  const HostWorkspace workspace("decompress", context.workspace, BytesFor<BlockScratch>(threads));
  auto* const scratch = Carver(workspace.data()).Take<BlockScratch>(threads);
  std::atomic<uint64_t> first_fault = Verdict::kSound;
  ParallelFor(TasksOf(job.geometry), threads, [&](int64_t task, int worker) {
    const int64_t end = std::min((task + 1) * kTaskBlocks, job.geometry.Blocks());
    for (int64_t block = task * kTaskBlocks; block < end; ++block) {
      uint64_t known = first_fault.load(std::memory_order_relaxed);
      if (Verdict{known}.Block() < block) return;
      const Fault fault = VerifyAndDecode(job, block, scratch[worker]);
      if (fault == Fault::kNone) continue;
      const uint64_t code = Verdict::Of(block, fault).code;
      while (code < known && !first_fault.compare_exchange_weak(known, code)) continue;
    }
  });
  return {first_fault};
}

}  // namespace tegula::cpu
