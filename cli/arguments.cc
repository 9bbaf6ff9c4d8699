#include "arguments.h"

#include <CLI/CLI.hpp>
#include <charconv>

#include "console.h"
#include "core/message.h"
#include "files/text.h"

namespace tegula::cli {
namespace {

constexpr const char* kOverview = R"(Examples:
  tegula median model.safetensors             the median of every tensor
  tegula kthvalue scores.npy -k 10            the 10th smallest of each row
  tegula nanmedian stack.npy --axis 0 -o flat.npy
  tegula quantile model.safetensors -q 0.001 0.5 0.999
  tegula median --help                        a command's options

Exit codes: 0 done, 1 cannot read or write, 2 wrong arguments, 3 damaged or unknown file.)";

struct Command {
  const char* name;
  std::optional<SelectOp> op;  // Quantiles have none.
  const char* summary;
  const char* examples;
};

constexpr Command kCommands[] = {
    {"kthvalue", SelectOp::kKthValue, "The k-th smallest element of each slice, and its index",
     R"(Examples:
  tegula kthvalue scores.npy -k 1                      the minimum of each row
  tegula kthvalue scores.npy -k 1000 --axis none       over the whole tensor
  tegula kthvalue model.safetensors -k 8 -t '*.mlp.*.weight' -o thresholds.safetensors)"},
    {"median", SelectOp::kMedian,
     "The lower median and its index; a slice with a NaN gives its first NaN",
     R"(Examples:
  tegula median model.safetensors                      one line a tensor
  tegula median model.safetensors -t wte.weight --axis 1 --json
  zcat samples.npy.gz | tegula median -)"},
    {"nanmedian", SelectOp::kNanMedian,
     "The lower median of the elements that are not NaN, and its index",
     R"(Examples:
  tegula nanmedian stack.npy --axis 0 -o flat.npy      also writes flat.indices.npy
  tegula nanmedian activations.npy --dtype float8_e4m3fn)"},
    {"quantile", std::nullopt, "Quantiles of each slice, as NumPy defines them", R"(Examples:
  tegula quantile samples.npy -q 0.5                   NumPy's averaging median
  tegula quantile model.safetensors -q 0.001 0.999 --method nearest
  tegula quantile images.npy -q 0.02 0.98 --axis 0,2,3 --skip-nans -o limits.npy)"},
};

// CLI11's own conversion would read "010" as octal and clamp what overflows.
template <class Number = int64_t>
Number ParseNumber(std::string_view option, std::string_view text, std::string_view wanted) {
  Number value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    throw InvalidArgument(Concat(option, " is ", files::Quoted(text), "; pass ", wanted));
  }
  return value;
}

OptionalAxis ParseAxis(std::string_view text) {
  if (text == "none" || text == "None") return kAllAxes;
  return ParseNumber("--axis", text, "an integer, or none for the whole tensor");
}

std::optional<Dims> ParseAxes(const std::vector<std::string>& texts) {
  Dims axes;
  for (const std::string& text : texts) {
    const OptionalAxis axis = ParseAxis(text);
    if (!axis && texts.size() == 1) return std::nullopt;
    if (!axis) throw InvalidArgument("--axis has none beside other axes; pass one or the other");
    axes.push_back(*axis);
  }
  return axes;
}

std::vector<double> ParseShares(const std::vector<std::string>& texts) {
  std::vector<double> q;
  q.reserve(texts.size());
  for (const std::string& text : texts) {
    q.push_back(ParseNumber<double>("-q", text, "numbers from 0 to 1, and put FILE before -q"));
  }
  QuantileShape({}, {q});  // Refuses a wrong q here, where no tensor takes the blame for it.
  return q;
}

CLI::Option* AddOption(CLI::App& app, const char* names, const char* value_name,
                       const std::string& help,
                       const std::function<void(const std::string&)>& store) {
  return app.add_option_function<std::string>(names, store, help)->type_name(value_name);
}

void AddQueryOptions(CLI::App& app, SelectOp op, SelectOptions& options) {
  const bool ranked = op == SelectOp::kKthValue;
  app.preparse_callback([&options, op, ranked](size_t) {
    options.query = {op, ranked ? OptionalAxis(-1) : kAllAxes};
  });
  if (ranked) {
    AddOption(app, "-k", "K", "The rank; 1 is the smallest", [&](const std::string& text) {
      options.query.k = ParseNumber("-k", text, "an integer from 1 to the length of the axis");
    })->required();
  }
  AddOption(app, "-a,--axis", "AXIS",
            Concat("The axis to reduce, or none for the whole tensor (default: ",
                   ranked ? "-1" : "none", ")"),
            [&](const std::string& text) { options.query.axis = ParseAxis(text); });
}

void AddQuantileOptions(CLI::App& app, QuantileOptions& options) {
  using Texts = std::vector<std::string>;
  app.add_option_function<Texts>(
         "-q", [&](const Texts& texts) { options.q = ParseShares(texts); },
         "One or more numbers from 0 to 1")
      ->type_name("Q")
      ->delimiter(',')
      ->required();
  app.add_option_function<Texts>(
         "-a,--axis", [&](const Texts& texts) { options.axes = ParseAxes(texts); },
         "The axes to reduce, as in 0,2, or none for the whole tensor (default: none)")
      ->type_name("AXES")
      ->delimiter(',')
      ->allow_extra_args(false);
  AddOption(app, "-m,--method", "METHOD",
            "linear (the default), lower, higher, nearest or midpoint",
            [&](const std::string& text) {
              ParseQuantileMethod(text);
              options.method = text;
            });
  app.add_flag("--skip-nans", options.skip_nans, "Leave NaNs out, as nanquantile does");
}

void AddRunOptions(CLI::App& app, SelectOptions& options) {
  app.add_flag("--keepdims", options.keepdims, "Keep the reduced axes, with extent 1");
  AddOption(app, "-T,--threads", "N", "The most threads to use (default: one a CPU)",
            [&](const std::string& text) {
              options.threads = ParseNumber("--threads", text, "an integer from 1");
            });
}

void AddInputOptions(CLI::App& app, SelectOptions& options) {
  AddOption(app, "FILE", "", "A .npy or .safetensors file, or - for standard input",
            [&](const std::string& text) { options.input = text; })
      ->required();
  app.add_option("-t,--tensor", options.tensors,
                 "A tensor's name, or a pattern with * ? [ ]; may be repeated (default: all)")
      ->type_name("NAME")
      ->allow_extra_args(false);
  AddOption(app, "--dtype", "DTYPE", "What a .npy file of raw bytes or integers really holds",
            [&](const std::string& text) { options.dtype = ParseDType(text); });
}

void AddOutputOptions(CLI::App& app, bool indices, SelectOptions& options) {
  auto* json = app.add_flag("--json", options.json, "Print every result as JSON");
  app.add_flag("--all", options.all, "Print every row of a long table, and every skipped tensor");
  auto* explain = app.add_flag("--explain", options.explain, "Print the plan and run nothing");
  auto* output =
      AddOption(app, "-o,--output", "OUT",
                indices ? "Write values and indices to X.safetensors, or to X.npy and X.indices.npy"
                        : "Write the values to X.safetensors or X.npy",
                [&](const std::string& text) { options.output = text; });
  output->excludes(json)->excludes(explain);
  app.add_flag("-f,--force", options.force, "Let -o replace existing files");
}

// The examples are not CLI11 footers, whose spacing its recent releases collapse.
void PrintHelpOrVersion(const CLI::App& app, const CLI::Success& request) {
  const char* examples = kOverview;
  for (const Command& command : kCommands) {
    if (app.got_subcommand(command.name)) examples = command.examples;
  }
  std::ostringstream text;
  app.exit(request, text);
  if (request.get_name() == "CallForHelp") text << examples << '\n';
  Print(text.str());
}

}  // namespace

std::optional<SelectOptions> ParseArguments(int argc, const char* const* argv) {
  SelectOptions options;
  QuantileOptions quantile;
  CLI::App app("Exact order statistics of .npy and .safetensors files.", "tegula");
  app.set_version_flag("-V,--version", "tegula " TEGULA_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  std::vector<std::string_view> names;
  for (const Command& command : kCommands) {
    names.emplace_back(command.name);
    CLI::App& subcommand = *app.add_subcommand(command.name, command.summary);
    if (command.op) {
      AddQueryOptions(subcommand, *command.op, options);
    } else {
      AddQuantileOptions(subcommand, quantile);
      subcommand.callback([&] { options.quantile = quantile; });
    }
    AddRunOptions(subcommand, options);
    AddInputOptions(subcommand, options);
    AddOutputOptions(subcommand, command.op.has_value(), options);
  }

  try {
    app.parse(argc, argv);
    if (!app.get_subcommands().empty()) return options;
  } catch (const CLI::Success& request) {
    PrintHelpOrVersion(app, request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (const auto chosen = app.get_subcommands(); !chosen.empty()) {
      throw InvalidArgument(
          Concat(error.what(), "; see tegula ", chosen[0]->get_name(), " --help"));
    }
  }
  throw InvalidArgument(
      Concat(argc > 1 ? files::Quoted(argv[1]) + " is not a command" : "no command",
             "; use one of ", Join(names), ", or see tegula --help"));
}

}  // namespace tegula::cli
