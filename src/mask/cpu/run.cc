// Feeds the kernels piece by piece. Whatever is not adjacent in memory passes through a stage.
#include <hwy/cache_control.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>

#include "copy/cpu/reader.h"
#include "mask/cpu/kernels.h"
#include "mask/cpu/pieces.h"

namespace tegula::cpu {
namespace {

constexpr int64_t kStageBytes = 8192;
constexpr int64_t kLongRowBytes = 2048;  // Worth a piece of its own, to save staging it.

struct Stage {
  alignas(kCacheLine) std::byte bytes[kStageBytes + kBitSlack];
};

// Learns from the tensors of a call how to cut it.
class Cutter {
 public:
  explicit Cutter(MaskGrid grid) : grid_(grid), max_rows_(grid.rows) {}

  template <class Byte>
  void Add(const Strided<Byte>& tensor) {
    if (tensor.IsFlat()) return;
    if (tensor.Run() % grid_.cols == 0 && grid_.cols * tensor.element_size >= kLongRowBytes) {
      max_rows_ = 1;  // Each row is then used in place.
    } else {
      max_bytes_ = kStageBytes / tensor.element_size / 8;
    }
  }

  Pieces Cut() const { return {grid_, max_bytes_, max_rows_}; }

 private:
  MaskGrid grid_;
  int64_t max_rows_;
  int64_t max_bytes_ = kStageBytes / 2;
};

// Has `produce` write elements [first, first + count) of `target`: in place, or through `stage`.
template <class Produce>
void WriteTo(const Target& target, int64_t first, int64_t count, Stage& stage,
             const Produce& produce) {
  if (std::byte* const in_place = InPlace(target, first, count)) return produce(in_place);
  produce(stage.bytes);
  Scatter(stage.bytes, target, first, count);
}

// Fills the mask from `test`, which writes the flat bits of a piece.
template <class Test>
void FillMask(const Target& mask, const Pieces& pieces, int threads, const Test& test) {
  ForEachRange(pieces.count(), threads, [&](int64_t begin, int64_t end) {
    Stage bits;
    Stage rows;
    pieces.ForEach(begin, end, [&](const Piece& piece) {
      if (piece.IsFlat()) {
        WriteTo(mask, piece.first_byte, piece.bytes(), bits,
                [&](std::byte* to) { test(piece, to); });
      } else {
        test(piece, bits.bytes);
        SplitRows(bits.bytes, piece.grid, rows.bytes);
        Scatter(rows.bytes, mask, piece.first_byte, piece.bytes());
      }
    });
  });
}

Threshold ThresholdOf(const CompareProblem& problem) {
  if (problem.form == CompareProblem::kScalar) return problem.threshold;
  uint64_t bits = 0;
  std::memcpy(&bits, problem.other.data, problem.other.element_size);
  return ThresholdOfElement(problem.order, bits);
}

// Gives one side of a selection, piece by piece.
class SideReader {
 public:
  SideReader(const Choice& choice, int64_t element_size, Cutter& cutter) {
    const void* element = &choice.bits;
    if (choice.tensor && choice.tensor->DistinctBytes() > element_size) {
      cutter.Add(*choice.tensor);
      reader_.emplace(*choice.tensor);
      return;
    }
    if (choice.tensor) element = choice.tensor->data;
    WithWidth(element_size, [&](auto zero) {
      for (int64_t i = 0; i < kBlock; ++i)
        std::memcpy(constant_ + i * sizeof zero, element, sizeof zero);
    });
  }

  Side Read(const Piece& piece, Stage& stage) const {
    if (!reader_) return {constant_, false};
    return {reader_->Read(piece.first, piece.count(), stage.bytes), true};
  }

 private:
  std::optional<Reader> reader_;
  alignas(kCacheLine) std::byte constant_[kBlock * sizeof(uint64_t)];
};

const std::byte* ReadFlatBits(const Reader& mask, const Piece& piece, Stage& rows, Stage& bits) {
  if (piece.IsFlat()) return mask.Read(piece.first_byte, piece.bytes(), bits.bytes);
  mask.Copy(piece.first_byte, piece.bytes(), rows.bytes);
  JoinRows(rows.bytes, piece.grid, bits.bytes);
  return bits.bytes;
}

// The bits of a piece that are columns: all but the spare ones at the end of each row.
class ColumnBits {
 public:
  explicit ColumnBits(MaskGrid grid)
      : grid_(grid), period_(std::min(grid.RowBytes(), kStageBytes)) {
    const int64_t used = std::min(grid.rows * grid.RowBytes(), kStageBytes);
    std::memset(stage_.bytes, 0xFF, used + kBitSlack);
    // In rows longer than a piece, the one marked byte lies past the reach of all but the last.
    last_ = grid.RowBytes() > kStageBytes ? kStageBytes : period_ - 1;
    for (int64_t i = last_; i <= used; i += period_)
      stage_.bytes[i] = std::byte{grid.LastByteBits()};
  }

  const std::byte* Of(const Piece& piece) const {
    const bool ends_row = piece.first + piece.count() == (piece.row + 1) * grid_.cols;
    return ends_row ? stage_.bytes + last_ + 1 - piece.bytes() : stage_.bytes;
  }

 private:
  MaskGrid grid_;
  int64_t period_;
  int64_t last_;
  Stage stage_;
};

}  // namespace

void RunMask(const CompareProblem& problem, const MovePlan& plan) {
  const int64_t size = problem.input.element_size;
  const Reader input(problem.input);
  Cutter cutter(problem.grid);
  cutter.Add(problem.input);
  if (problem.form != CompareProblem::kTensor) {
    const RangeTest test = RangeTestFor(problem.order, problem.mode, ThresholdOf(problem));
    return FillMask(problem.mask, cutter.Cut(), plan.threads,
                    [&](const Piece& piece, std::byte* bits) {
                      Stage stage;
                      TestRange(size, test, input.Read(piece.first, piece.count(), stage.bytes),
                                piece.count(), bits);
                    });
  }
  const PairTest test = PairTest::Of(problem.mode);
  const Reader other(problem.other);
  cutter.Add(problem.other);
  FillMask(problem.mask, cutter.Cut(), plan.threads, [&](const Piece& piece, std::byte* bits) {
    Stage left;
    Stage right;
    TestPairs(size, problem.order, test, input.Read(piece.first, piece.count(), left.bytes),
              other.Read(piece.first, piece.count(), right.bytes), piece.count(), bits);
  });
}

void RunMask(const WhereProblem& problem, const MovePlan& plan) {
  const int64_t size = problem.output.element_size;
  Cutter cutter(problem.grid);
  cutter.Add(problem.output);
  const Reader mask(problem.mask);
  const SideReader if_set(problem.if_set, size, cutter);
  const SideReader if_clear(problem.if_clear, size, cutter);
  const Pieces pieces = cutter.Cut();
  const Stores stores = StoresOf(plan);
  ForEachRange(pieces.count(), plan.threads, [&](int64_t begin, int64_t end) {
    struct {
      Stage rows, bits, set, clear, output;
    } stages;
    pieces.ForEach(begin, end, [&](const Piece& piece) {
      WriteTo(problem.output, piece.first, piece.count(), stages.output, [&](std::byte* to) {
        Blend(size, ReadFlatBits(mask, piece, stages.rows, stages.bits),
              if_set.Read(piece, stages.set), if_clear.Read(piece, stages.clear), piece.count(), to,
              to == stages.output.bytes ? Stores::kCached : stores);
      });
    });
    if (stores == Stores::kStreamed) hwy::FlushStream();
  });
}

void RunMask(const CountProblem& problem, const MovePlan& plan) {
  const MaskGrid grid = problem.grid;
  const bool whole_rows = problem.per_row && grid.cols > 0 && grid.RowBytes() <= kStageBytes;
  if (!whole_rows) std::fill_n(problem.counts, problem.per_row ? grid.rows : 1, 0);
  if (grid.size() == 0) return;
  const Reader mask(problem.mask);
  const ColumnBits columns(grid);
  const Pieces pieces(grid, kStageBytes, grid.rows);
  ForEachRange(pieces.count(), plan.threads, [&](int64_t begin, int64_t end) {
    Stage stage;
    int64_t total = 0;
    pieces.ForEach(begin, end, [&](const Piece& piece) {
      const std::byte* const bytes = mask.Read(piece.first_byte, piece.bytes(), stage.bytes);
      if (whole_rows) return CountRows(bytes, piece.grid, problem.counts + piece.row);
      const int64_t count = CountBits(bytes, columns.Of(piece), piece.bytes());
      if (problem.per_row) std::atomic_ref(problem.counts[piece.row]) += count;
      total += count;
    });
    if (!problem.per_row) std::atomic_ref(*problem.counts) += total;
  });
}

}  // namespace tegula::cpu
