// Builds the text of errors.
#pragma once

#include <sstream>
#include <string>
#include <string_view>

#include "tegula/error.h"

namespace tegula {

template <class... Parts>
std::string Concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class Range>
std::string Join(const Range& items, std::string_view separator = ", ") {
  std::ostringstream text;
  std::string_view before;
  for (const auto& item : items) {
    text << before << item;
    before = separator;
  }
  return text.str();
}

// Throws "call: parts...". Kept out of line, so that a check costs its caller one branch.
template <class Error = InvalidArgument, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(std::string_view call, const Parts&... parts) {
  throw Error(Concat(call, ": ", parts...));
}

}  // namespace tegula
