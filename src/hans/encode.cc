// The encoder's entries: they validate a call, settle its buffers and pick the back end.
#include <algorithm>

#include "core/checks.h"
#include "core/workspace.h"
#include "hans/entry.h"
#include "tegula/broadcast.h"

namespace tegula::hans {
namespace {

void CheckOptions(const Options& options) {
  if (options.max_cores < 1 || options.max_cores > kMaxCores) {
    Fail(kEncodeCall, "max_cores is ", options.max_cores, "; pass from 1 to ", kMaxCores);
  }
}

void CheckFixedBytes(int64_t bytes) {
  if (bytes < kHeaderBytes) {
    Fail(kEncodeCall, "fixed has ", bytes, " bytes, too few for its header; pass ", kHeaderBytes,
         " or more");
  }
}

void CheckAllApart(const ConstTensorView& input, const ConstBuffers& buffers) {
  const std::array<NamedView, 4> views = ViewsOf(buffers);
  for (auto a = views.begin(); a != views.end(); ++a) {
    CheckApart(kEncodeCall, a->name, a->view, "the input", input);
    for (auto b = views.begin(); b != a; ++b) {
      CheckApart(kEncodeCall, a->name, a->view, b->name, b->view);
    }
  }
}

void CheckPdfToCopy(std::span<const int32_t> pdf, const Buffers& buffers) {
  if (pdf.empty() || (pdf.data() == buffers.pdf.data() && pdf.size() == kSymbols)) return;
  if (pdf.size() != kSymbols) {
    Fail(kEncodeCall, "the pdf to copy has ", pdf.size(), " counts; pass ", kSymbols);
  }
  for (const auto& [name, view] : ViewsOf(buffers)) {
    CheckApart(kEncodeCall, name, view, "the pdf to copy", {pdf.data(), DType::kI32, {kSymbols}});
  }
}

// The sizes that `fixed` and `var` need for streams of these extents.
Sizes SizesFor(const Geometry& geometry, const Extents& extents, bool reshuff) {
  int64_t spilled = geometry.groups;
  for (int core = 0; core < geometry.cores; ++core) spilled -= extents[core].groups;
  return {.fixed = FixedBytesFor(geometry, extents, reshuff), .var = spilled * kLanes};
}

size_t DenseCopyBytes(const ConstTensorView& input) {
  if (IsDense(input)) return 0;
  Carver carver;
  carver.Take<std::byte>(ElementCount(input.shape) * SizeOf(input.dtype));
  return carver.bytes();
}

std::span<std::byte> Obtain(std::string_view name, const Allocate& allocate,
                            std::span<std::byte> given, int64_t needed, std::string_view advice) {
  const std::span<std::byte> buffer = allocate ? allocate(needed) : given;
  if (std::ssize(buffer) < needed) {
    Fail(kEncodeCall, name, " has ", buffer.size(), " bytes, but this data needs ", needed,
         "; pass that many", advice);
  }
  return buffer;
}

Destination Obtain(const EncodeProblem& problem, const Allocators& allocators,
                   const Extents& extents) {
  const bool reshuff = problem.options.reshuff;
  const Sizes needed = SizesFor(problem.geometry, extents, reshuff);
  std::span<std::byte> fixed = problem.buffers.fixed;
  if (reshuff || allocators.fixed) {
    fixed = Obtain("fixed", allocators.fixed, fixed, needed.fixed, ", as nothing may spill");
  }
  const std::span<std::byte> var =
      Obtain("var", allocators.var, problem.buffers.var, needed.var, ", or a larger fixed");
  return {PlaceStreams(problem.geometry, extents, std::ssize(fixed), reshuff), fixed.data(),
          var.data()};
}

EncodeProblem ProblemOf(const ConstTensorView& input, const Buffers& buffers,
                        const Allocators& allocators, const Options& options) {
  const int64_t count = ElementCount(input.shape);
  EncodeProblem problem{.input = {static_cast<const std::byte*>(input.data), count,
                                  static_cast<int>(SizeOf(input.dtype))},
                        .geometry = GeometryOf(count, options.max_cores),
                        .options = options,
                        .buffers = buffers,
                        .surely_fits = false};
  const int64_t fixed_bytes = std::ssize(buffers.fixed);
  if (allocators.fixed) return problem;
  if (!options.reshuff) {
    CheckFixedBytes(fixed_bytes);
    problem.budget = Budget(fixed_bytes, problem.geometry.cores);
  }
  const Sizes safe = SafeSizes(count, input.dtype, options, fixed_bytes);
  problem.surely_fits =
      !allocators.var && safe.fixed <= fixed_bytes && safe.var <= std::ssize(buffers.var);
  return problem;
}

void EncodeNothing(const Buffers& buffers, const Allocators& allocators, const Options& options,
                   const Context& context) {
  if (allocators.fixed) allocators.fixed(0);
  if (allocators.var) allocators.var(0);
  const EncodeProblem problem{.options = options, .buffers = buffers};
  if (!problem.WritesPdf()) return;
  const int32_t* const from = problem.GivenPdf();
  if (context.device == Device::kCuda) return cuda::SetPdf(buffers.pdf, from, context);
  for (int i = 0; i < kSymbols; ++i) buffers.pdf[i] = from == nullptr ? 0 : from[i];
}

}  // namespace

Sizes SafeSizes(int64_t count, DType dtype, const Options& options,
                std::optional<int64_t> fixed_bytes) {
  CheckTensor(kEncodeCall, count, dtype);
  CheckOptions(options);
  if (options.reshuff) fixed_bytes.reset();
  if (count == 0) return {.fixed = std::max<int64_t>(fixed_bytes.value_or(0), 0)};
  if (fixed_bytes) CheckFixedBytes(*fixed_bytes);
  const Geometry geometry = GeometryOf(count, options.max_cores);
  const Budget budget = fixed_bytes ? Budget(*fixed_bytes, geometry.cores) : Budget();
  const Sizes worst = SizesFor(geometry, WorstExtents(geometry, budget), options.reshuff);
  return {MantissaBytes(count, dtype), fixed_bytes.value_or(worst.fixed), worst.var};
}

Sizes Encode(const ConstTensorView& input, const Buffers& buffers, const Options& options,
             const Context& context) {
  return EncodeToFit(input, buffers, {}, options, context);
}

Sizes EncodeToFit(const ConstTensorView& input, const Buffers& buffers,
                  const Allocators& allocators, const Options& options, const Context& context) {
  CheckInput(kEncodeCall, "the input", input);
  CheckOptions(options);
  const int64_t count = ElementCount(input.shape);
  CheckTensor(kEncodeCall, count, input.dtype);
  CheckExactSizes<InvalidArgument>(kEncodeCall, buffers, count, input.dtype);
  CheckAllApart(input, buffers);
  CheckPdfToCopy(options.copy_pdf_from, buffers);
  CheckContext(kEncodeCall, context, EncodeWorkspaceBytes(input, context.device));
  if (count == 0) {
    EncodeNothing(buffers, allocators, options, context);
    return {};
  }

  EncodeProblem problem = ProblemOf(input, buffers, allocators, options);
  const size_t copy_bytes = DenseCopyBytes(input);
  const HostWorkspace scratch(kEncodeCall, context.workspace, copy_bytes);
  Context rest = context;
  if (copy_bytes != 0) {
    auto* const copy = Carver(scratch.data()).Take<std::byte>(0);
    BroadcastTo(input, {copy, input.dtype, input.shape},
                {context.device, context.device_index, context.stream});
    problem.input.data = copy;
    if (!rest.workspace.empty()) rest.workspace = rest.workspace.subspan(copy_bytes);
  }

  Sizes used;
  const auto place = [&](const Extents& extents) {
    Destination destination = Obtain(problem, allocators, extents);
    used = UsedBy(HeaderOf(destination.layout));
    return destination;
  };
  (context.device == Device::kCuda ? cuda::Encode : cpu::Encode)(problem, std::cref(place), rest);
  used.mantissa = std::ssize(buffers.mantissa);
  return used;
}

size_t EncodeWorkspaceBytes(const ConstTensorView& input, Device device) {
  CheckStrides(kEncodeCall, "the input", input);
  const int64_t count = ElementCount(input.shape);
  CheckTensor(kEncodeCall, count, input.dtype);
  return DenseCopyBytes(input) + BackEndWorkspaceBytes(count, device);
}

}  // namespace tegula::hans
