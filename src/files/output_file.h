// A file that appears under its name whole, or not at all.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "files/descriptor.h"

namespace tegula::files {

// Writes to a hidden file beside `path`, which is removed unless `Commit` is reached.
// Every member throws `FileError`. Use all such files from one thread.
class OutputFile {
 public:
  // Refuses a `path` that exists, unless it is a regular file and `overwrite` is set.
  OutputFile(std::string path, bool overwrite);
  ~OutputFile();

  void Write(std::string_view bytes);

  // Waits until the disk has the bytes. Sync all the files of one result before committing any.
  void Sync();

  // Gives the synced file its name. A symbolic link there is replaced, not followed.
  void Commit();

  // Removes the hidden file of every live object. A signal handler may call it.
  static void RemoveUnfinished();

 private:
  int CreateTemporary() const;
  void CheckDestination() const;

  std::string path_;
  bool overwrite_;
  std::string temporary_path_;
  Descriptor file_;
  std::atomic<OutputFile*> older_;  // The live objects form a list, newest first.
};

}  // namespace tegula::files
