#include "files/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <utility>

#include "core/message.h"

namespace tegula::files {
namespace {

std::atomic<OutputFile*> newest = nullptr;

std::string TemporaryPathBeside(const std::string& path) {
  std::random_device random;
  return std::filesystem::path(path).replace_filename(
      Concat(".tegula-", std::hex, random(), random(), ".tmp"));
}

}  // namespace

OutputFile::OutputFile(std::string path, bool overwrite)
    : path_(std::move(path)),
      overwrite_(overwrite),
      temporary_path_(TemporaryPathBeside(path_)),
      file_(CreateTemporary(), path_, "create"),
      older_(newest.load()) {
  newest = this;
}

OutputFile::~OutputFile() {
  unlink(temporary_path_.c_str());  // Finds nothing after a commit.
  std::atomic<OutputFile*>* link = &newest;
  while (*link != this) link = &link->load()->older_;
  *link = older_.load();
}

void OutputFile::Write(std::string_view bytes) { WriteAll(file_.get(), bytes, path_); }

void OutputFile::Sync() {
  if (fsync(file_.get()) != 0) FailOnErrno(path_, "write");
}

void OutputFile::Commit() {
  // RENAME_NOREPLACE would leave no gap after this check, but NFS does not have it.
  CheckDestination();
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) FailOnErrno(path_, "create");
}

void OutputFile::RemoveUnfinished() {
  for (const OutputFile* file = newest; file != nullptr; file = file->older_) {
    unlink(file->temporary_path_.c_str());
  }
}

int OutputFile::CreateTemporary() const {
  CheckDestination();
  // A private file stays private when it is replaced. The umask applies either way.
  struct stat old = {};
  const mode_t mode = stat(path_.c_str(), &old) == 0 ? old.st_mode & 0666 : 0666;
  return open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

void OutputFile::CheckDestination() const {
  struct stat status = {};
  if (lstat(path_.c_str(), &status) != 0) {
    if (errno != ENOENT) FailOnErrno(path_, "create");
  } else if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode)) {
    Fail<FileError>(path_, "this exists and is not a regular file; choose another name");
  } else if (!overwrite_) {
    Fail<FileError>(path_, "this file exists; pass -f to replace it, or choose another name");
  }
}

}  // namespace tegula::files
