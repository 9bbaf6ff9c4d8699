#include <algorithm>
#include <charconv>

#include "console.h"
#include "core/message.h"
#include "element_text.h"
#include "files/text.h"
#include "report.h"
#include "table.h"

namespace tegula::cli {
namespace {

// A result of more rows shows only those at either end.
constexpr int64_t kMaxUnabridgedRows = 20;
constexpr int64_t kRowsAtEachEnd = 3;

constexpr int kNoAxis = -1;

bool IsAbridged(const Result& result, const SelectOptions& options) {
  return !options.all && ElementCount(result.job.result_shape) > kMaxUnabridgedRows;
}

// Spells the place of step `position` in a row-major walk that leaves out `axis`: "[3, :, 7]".
void SpellPlace(const Dims& shape, int axis, int64_t position, std::string& text) {
  int64_t coordinates[kMaxRank];
  for (int i = shape.size() - 1; i >= 0; --i) {
    if (i == axis) continue;
    coordinates[i] = position % shape[i];
    position /= shape[i];
  }
  char spelled[kMaxRank * kMaxElementChars] = "[";
  char* end = spelled + 1;
  for (int i = 0; i < shape.size(); ++i) {
    if (i > 0) end = std::copy_n(", ", 2, end);
    end = i == axis ? std::copy_n(":", 1, end)
                    : std::to_chars(end, end + kMaxElementChars, coordinates[i]).ptr;
  }
  text.assign(spelled, end).push_back(']');
}

class ElementCell {
 public:
  ElementCell(const ConstTensorView& dense, int64_t position)
      : size_(WriteElement(dense, position, Spelling::kPython, text_) - text_) {}

  std::string_view text() const { return {text_, size_}; }

 private:
  char text_[kMaxElementChars];
  size_t size_;
};

void ListRows(const Result& result, const SelectOptions& options, const AddRow& add_row) {
  const Dims& shape = result.job.input.shape;
  const ConstTensorView values = result.values.view();
  const ConstTensorView indices = result.indices.view();
  const OptionalAxis axis = options.query.axis;
  const int reduced = axis ? static_cast<int>(*axis < 0 ? *axis + shape.size() : *axis) : kNoAxis;
  const int64_t count = ElementCount(values.shape);
  const bool abridged = IsAbridged(result, options);

  // Only the first row says which tensor this is.
  std::string name = files::Escaped(result.job.tensor->name);
  std::string_view dtype = NameOf(values.dtype);
  std::string shape_text = Concat(shape);
  if (count == 0) add_row({name, dtype, shape_text, "none", "", "", ""});
  std::string place;
  for (int64_t i = 0; i < count; ++i) {
    if (abridged && i == kRowsAtEachEnd) {
      add_row({"", "", "", "...", "...", "...", ""});
      i = count - kRowsAtEachEnd;
    }
    SpellPlace(shape, reduced, axis ? i : *static_cast<const int64_t*>(indices.data), place);
    add_row({name, dtype, shape_text, place, ElementCell(values, i).text(),
             ElementCell(indices, i).text(), place});
    name.clear();
    dtype = {};
    shape_text.clear();
  }
}

}  // namespace

void PrintAsTable(const Subject& subject, const std::vector<Result>& results) {
  const SelectOptions& options = subject.options;
  const bool by_axis = options.query.axis.has_value();
  PrintTable({{.title = "tensor", .shown = subject.has_names()},
              {"dtype"},
              {"shape"},
              {.title = "slice", .shown = by_axis},
              {"value", Align::kRight},
              {"index", Align::kRight},
              {.title = "position", .shown = !by_axis}},
             [&](const AddRow& add_row) {
               for (const Result& result : results) ListRows(result, options, add_row);
             });
  if (std::ranges::any_of(results, [&](const Result& one) { return IsAbridged(one, options); })) {
    Print("Rows are left out. Get them all with --all, --json or -o.\n");
  }
}

void PrintAsTable(const Subject& subject, const std::vector<Explanation>& explanations) {
  const auto list_rows = [&](const AddRow& add_row) {
    using std::to_string;
    for (const auto& [job, plan, swap_bytes] : explanations) {
      add_row({files::Escaped(job.tensor->name), NameOf(job.input.dtype), Concat(job.input.shape),
               plan.route, to_string(plan.slice_count), to_string(plan.slice_length),
               to_string(plan.slices_per_task), to_string(plan.tasks_per_slice),
               to_string(plan.threads), to_string(plan.workspace_bytes), to_string(swap_bytes)});
    }
  };
  PrintTable({{.title = "tensor", .shown = subject.has_names()},
              {"dtype"},
              {"shape"},
              {"route"},
              {"slices", Align::kRight},
              {"length", Align::kRight},
              {"slices/task", Align::kRight},
              {"tasks/slice", Align::kRight},
              {"threads", Align::kRight},
              {"workspace bytes", Align::kRight},
              {"swap bytes", Align::kRight, explanations.front().job.tensor->big_endian}},
             list_rows);
}

}  // namespace tegula::cli
