#include "io/nearest_name.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace caffeine {
namespace {

// INNER_PRODUCT and InnerProduct are the same name.
std::string folded(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (letter != '_') letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

// Insertions, deletions, replacements and swaps of neighbours each count as one.
size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<size_t> two_up(b.size() + 1), up(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    two_up.swap(up);
    up.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({up[j] + 1, row[j - 1] + 1, up[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], two_up[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string nearest_name(std::string_view name, const std::vector<std::string>& known) {
  constexpr size_t kMostEdits = 4;
  constexpr size_t kShortestAbbreviation = 4;
  const std::string wanted = folded(name);
  // Half of the schema's names end in "param", which is therefore no sign of likeness.
  const size_t telling = std::min(wanted.size(), wanted.rfind("param"));
  size_t best = std::clamp<size_t>(telling / 3, 1, kMostEdits) + 1;
  std::string nearest, completion;
  for (const std::string& candidate : known) {
    const std::string letters = folded(candidate);
    if (wanted.size() > letters.size() + kMostEdits) continue;
    if (const size_t distance = edit_distance(wanted, letters); distance < best) {
      best = distance;
      nearest = candidate;
    }
    if (wanted.size() >= kShortestAbbreviation && letters.starts_with(wanted) &&
        (completion.empty() || candidate.size() < completion.size())) {
      completion = candidate;
    }
  }
  return nearest.empty() ? completion : nearest;
}

}  // namespace caffeine
