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
  tegula median --help                        a command's options

Exit codes: 0 done, 1 cannot read or write, 2 wrong arguments, 3 damaged or unknown file.)";

struct Command {
  SelectOp op;
  const char* summary;
  const char* examples;
};

constexpr Command kCommands[] = {
    {SelectOp::kKthValue, "The k-th smallest element of each slice, and its index", R"(Examples:
  tegula kthvalue scores.npy -k 1                      the minimum of each row
  tegula kthvalue scores.npy -k 1000 --axis none       over the whole tensor
  tegula kthvalue model.safetensors -k 8 -t '*.mlp.*.weight' -o thresholds.safetensors)"},
    {SelectOp::kMedian, "The lower median and its index; a slice with a NaN gives its first NaN",
     R"(Examples:
  tegula median model.safetensors                      one line a tensor
  tegula median model.safetensors -t wte.weight --axis 1 --json
  zcat samples.npy.gz | tegula median -)"},
    {SelectOp::kNanMedian, "The lower median of the elements that are not NaN, and its index",
     R"(Examples:
  tegula nanmedian stack.npy --axis 0 -o flat.npy      also writes flat.indices.npy
  tegula nanmedian activations.npy --dtype float8_e4m3fn)"},
};

// CLI11's own conversion would read "010" as octal and clamp what overflows.
int64_t ParseInteger(std::string_view option, std::string_view text, std::string_view wanted) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    throw InvalidArgument(Concat(option, " is ", files::Quoted(text), "; pass ", wanted));
  }
  return value;
}

OptionalAxis ParseAxis(std::string_view text) {
  if (text == "none" || text == "None") return kAllAxes;
  return ParseInteger("--axis", text, "an integer, or none for the whole tensor");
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
      options.query.k = ParseInteger("-k", text, "an integer from 1 to the length of the axis");
    })->required();
  }
  AddOption(app, "-a,--axis", "AXIS",
            Concat("The axis to reduce, or none for the whole tensor (default: ",
                   ranked ? "-1" : "none", ")"),
            [&](const std::string& text) { options.query.axis = ParseAxis(text); });
  app.add_flag("--keepdims", options.keepdims, "Keep the reduced axes, with extent 1");
  AddOption(app, "-T,--threads", "N", "The most threads to use (default: one a CPU)",
            [&](const std::string& text) {
              options.threads = ParseInteger("--threads", text, "an integer from 1");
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

void AddOutputOptions(CLI::App& app, SelectOptions& options) {
  auto* json = app.add_flag("--json", options.json, "Print every result as JSON");
  app.add_flag("--all", options.all, "Print every row of a long table, and every skipped tensor");
  auto* explain = app.add_flag("--explain", options.explain, "Print the plan and run nothing");
  auto* output =
      AddOption(app, "-o,--output", "OUT",
                "Write values and indices to X.safetensors, or to X.npy and X.indices.npy",
                [&](const std::string& text) { options.output = text; });
  output->excludes(json)->excludes(explain);
  app.add_flag("-f,--force", options.force, "Let -o replace existing files");
}

// The examples are not CLI11 footers, whose spacing its recent releases collapse.
void PrintHelpOrVersion(const CLI::App& app, const CLI::Success& request) {
  const char* examples = kOverview;
  for (const Command& command : kCommands) {
    if (app.got_subcommand(std::string(NameOf(command.op)))) examples = command.examples;
  }
  std::ostringstream text;
  app.exit(request, text);
  if (request.get_name() == "CallForHelp") text << examples << '\n';
  Print(text.str());
}

}  // namespace

std::optional<SelectOptions> ParseArguments(int argc, const char* const* argv) {
  SelectOptions options;
  CLI::App app("Exact order statistics of .npy and .safetensors files.", "tegula");
  app.set_version_flag("-V,--version", "tegula " TEGULA_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  std::vector<std::string_view> names;
  for (const Command& command : kCommands) {
    names.push_back(NameOf(command.op));
    CLI::App& subcommand = *app.add_subcommand(std::string(names.back()), command.summary);
    AddQueryOptions(subcommand, command.op, options);
    AddInputOptions(subcommand, options);
    AddOutputOptions(subcommand, options);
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
