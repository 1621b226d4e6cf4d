#include "conformance/log_check.hpp"

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>

#include "conformance/tensors.hpp"
#include "core/require.hpp"

namespace caffeine::conformance {
namespace {

std::vector<std::string> words_of(const std::string& line) {
  std::istringstream stream(line);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::optional<double> number_in(const std::string& word) {
  char* end = nullptr;
  const double number = std::strtod(word.c_str(), &end);
  return *end == '\0' ? std::optional(number) : std::nullopt;
}

void compare_line(const std::string& got, const std::string& want) {
  const std::string what = fmt::format("the log says \"{}\" for \"{}\"", got, want);
  const std::vector<std::string> got_words = words_of(got);
  const std::vector<std::string> want_words = words_of(want);
  require(got_words.size() == want_words.size(), "{}", what);
  for (size_t i = 0; i < got_words.size(); ++i) {
    if (got_words[i] == want_words[i]) continue;
    const auto got_number = number_in(got_words[i]);
    const auto want_number = number_in(want_words[i]);
    require(got_number && want_number, "{}", what);
    compare(what, {*got_number}, {*want_number});
  }
}

}  // namespace

void LogCheck::send(google::LogSeverity, const char*, const char*, int,
                    const google::LogMessageTime&, const char* message, size_t length) {
  std::string text(message, length);
  if (!text.starts_with("Iteration ") && !text.starts_with("    T") &&
      !text.starts_with("Snapshotting")) {
    return;
  }
  const std::string_view timing_end = " iters)";
  if (const size_t end = text.find(timing_end); end != std::string::npos) {
    text = text.substr(0, text.find(" (")) + text.substr(end + timing_end.size());
  }
  messages_.push_back(text);
}

void LogCheck::compare_with(const std::string& file) const {
  std::ifstream stream(file);
  require(stream.is_open(), "{}: cannot open", file);
  size_t count = 0;
  for (std::string want; std::getline(stream, want); ++count) {
    compare_line(count < messages_.size() ? messages_[count] : "", want);
  }
  require(count == messages_.size(), "the log has {} lines; {} has {}", messages_.size(), file,
          count);
}

}  // namespace caffeine::conformance
