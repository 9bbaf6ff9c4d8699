#include "select_command.h"

#include <algorithm>

#include "big_endian.h"
#include "console.h"
#include "core/message.h"
#include "files/text.h"
#include "jobs.h"
#include "report.h"
#include "result_files.h"

namespace tegula::cli {
namespace {

void NoteWhatIsLeftOut(const Subject& subject) {
  constexpr size_t kSkippedShown = 3;
  const std::vector<Skipped>& skipped = subject.jobs.skipped;
  const size_t shown =
      subject.options.all ? skipped.size() : std::min(skipped.size(), kSkippedShown);
  for (size_t i = 0; i < shown; ++i) {
    PrintNote(Concat("skipped ", files::Quoted(skipped[i].name), ": ", skipped[i].reason));
  }
  if (shown < skipped.size()) {
    PrintNote(Concat("skipped ", skipped.size() - shown, " more; --all lists them"));
  }
  if (const size_t trailing = subject.file.TrailingBytes(); trailing != 0) {
    PrintNote(Concat("ignored ", trailing, " bytes after the end of the data"));
  }
}

std::vector<Explanation> Explain(const Jobs& jobs, const SelectQuery& query) {
  std::vector<Explanation> explanations;
  explanations.reserve(jobs.chosen.size());
  for (const Job& job : jobs.chosen) {
    explanations.push_back(job.tensor->big_endian ? ExplainBigEndian(job, query)
                                                  : Explanation{job, PlanSelect(job.input, query)});
  }
  return explanations;
}

std::vector<Result> Compute(const Jobs& jobs, const SelectQuery& query) {
  std::vector<Result> results;
  for (const Job& job : jobs.chosen) {
    Result result{job, {job.input.dtype, job.result_shape}, {DType::kI64, job.result_shape}};
    if (job.tensor->big_endian) {
      SelectBigEndian(job, query, result.values.view(), result.indices.view());
    } else {
      Select(job.input, query, result.values.view(), result.indices.view());
    }
    results.push_back(std::move(result));
  }
  return results;
}

}  // namespace

void RunSelectCommand(const SelectOptions& options) {
  if (options.threads) SetNumThreads(*options.threads);
  const files::TensorFile file(options.input, options.dtype);
  const Jobs jobs = ChooseJobs(file, options);
  const Subject subject{file, options, jobs};
  const auto print = [&](const auto& rows) {
    options.json ? PrintAsJson(subject, rows) : PrintAsTable(subject, rows);
  };
  if (options.explain) {
    print(Explain(jobs, options.query));
  } else if (options.output) {
    ResultFiles destination(subject, *options.output);
    destination.Write(Compute(jobs, options.query));
  } else {
    print(Compute(jobs, options.query));
  }
  NoteWhatIsLeftOut(subject);
}

}  // namespace tegula::cli
