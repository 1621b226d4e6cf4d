// The records of a WindowData layer: boxes in images, drawn at random, background first.
#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "core/random.hpp"
#include "core/require.hpp"
#include "data/image_list.hpp"
#include "data/records.hpp"
#include "io/printable.hpp"
#include "io/text.hpp"

namespace caffeine::data {
namespace {

constexpr int kMaxCoordinate = 1 << 24;

struct Window {
  int image = 0;
  int line = 0;
  int label = 0;
  int x1 = 0, y1 = 0, x2 = 0, y2 = 0;  // both corners are inside
};

// The words of a window file, which may be spread over its lines in any way.
class Words {
 public:
  explicit Words(const std::string& file) : lines_(io::read_lines(file)) {}

  int line() const { return lines_[next_line_ == 0 ? 0 : next_line_ - 1].number; }
  bool at_end() {
    while ((rest_ >> std::ws).eof() && next_line_ < lines_.size()) {
      rest_ = std::istringstream(lines_[next_line_++].text);
    }
    return rest_.eof();
  }

  template <class T>
  T next(const char* expected) {
    require(!at_end(), "the file ends; expected {}", expected);
    T value{};
    rest_ >> value;
    if (rest_.fail()) {
      fail("the line is \"{}\"; expected {}", io::printable(lines_[next_line_ - 1].text), expected);
    }
    return value;
  }

  // A path on a line of its own may hold blanks.
  std::string path() {
    const size_t before = next_line_;
    auto text = next<std::string>("an image's path");
    if (next_line_ == before) return text;
    rest_.str("");
    return lines_[next_line_ - 1].text;
  }

 private:
  std::vector<io::Line> lines_;
  size_t next_line_ = 0;
  std::istringstream rest_;
};

struct Span {
  int from, size, to, to_size;
};

// Cuts the pixels `first` to `last` down to the image, and finds what is left of them in the crop.
Span fit(int first, int last, int extent, int crop) {
  const int from = std::max(first, 0), size = std::min(last, extent - 1) - from + 1;
  require(size > 0, "the window lies outside the image");
  const double scale = static_cast<double>(crop) / (last - first + 1);
  const int to = std::min(static_cast<int>(std::lround((from - first) * scale)), crop - 1);
  return {from, size, to, std::clamp(static_cast<int>(std::lround(size * scale)), 1, crop - to)};
}

class WindowRecords final : public Records {
 public:
  WindowRecords(const caffe::WindowDataParameter& param, int crop)
      : Records({param.batch_size()}),
        param_(param),
        crop_(crop),
        list_{param.source(), param.root_folder()},
        objects_per_batch_(
            static_cast<uint32_t>(static_cast<float>(param.batch_size()) * param.fg_fraction())) {
    Words words(param.source());
    try {
      while (!words.at_end()) read_image(words);
    } catch (const Error& error) {
      fail("{}: {}", io::place(param.source(), words.line()), error.what());
    }
    list_.require_readable();
    require(objects_per_batch_ == 0 || !kinds_[1].empty(),
            "{}: no window has an overlap of at least fg_threshold ({})", param.source(),
            param.fg_threshold());
    require(objects_per_batch_ == param.batch_size() || !kinds_[0].empty(),
            "{}: no window has an overlap below bg_threshold ({})", param.source(),
            param.bg_threshold());
    require(!windows_.empty(), "{}: the file has no windows to use", param.source());
  }

  std::optional<int64_t> count() const override { return std::nullopt; }
  void choose_first(Slot& slot) override { slot.index = 0; }

  void start(uint64_t position, uint64_t seed) override {
    position_ = position;
    seed_ = seed;
  }

  void choose_next(Slot& slot) override {
    const uint32_t batch = param_.batch_size();
    const auto& kind = kinds_[position_ % batch >= batch - objects_per_batch_ ? 1 : 0];
    slot.index = kind[derive_seed(seed_, position_++) % kind.size()];
  }

  void load(Slot& slot) const override {
    const Window window = with_context(windows_[slot.index]);
    slot.value = read_image_file(list_.path(list_.images[window.image]));
    slot.sample.set_image(slot.value, Color::bgr, window.label);
    const Span y = fit(window.y1, window.y2, slot.sample.size().height, crop_);
    const Span x = fit(window.x1, window.x2, slot.sample.size().width, crop_);
    slot.window = {{y.from, x.from, y.size, x.size}, {y.to, x.to, y.to_size, x.to_size}};
  }

  std::string place(const Slot& slot) const override {
    const Window& window = windows_[slot.index];
    return io::place(param_.source(), window.line) + ": " + list_.images[window.image].name;
  }

 private:
  void read_image(Words& words) {
    require(words.next<char>("#") == '#', "expected # and an image's number");
    words.next<int>("an image's number");
    list_.images.push_back({words.path(), 0, words.line()});
    for (const char* size : {"the channels", "the height", "the width"}) words.next<int>(size);
    for (int left = words.next<int>("the number of windows"); left > 0; --left) {
      constexpr const char* kExpected = "a class, an overlap, x1, y1, x2 and y2";
      Window window{.image = static_cast<int>(list_.images.size()) - 1,
                    .label = words.next<int>(kExpected)};
      window.line = words.line();
      const auto overlap = words.next<float>(kExpected);
      for (int* corner : {&window.x1, &window.y1, &window.x2, &window.y2}) {
        *corner = words.next<int>(kExpected);
        require(*corner >= -kMaxCoordinate && *corner <= kMaxCoordinate,
                "a coordinate is {}; expected at most {} from 0", *corner, kMaxCoordinate);
      }
      add(window, overlap);
    }
  }

  void add(Window window, float overlap) {
    const bool is_object = overlap >= param_.fg_threshold();
    if (!is_object && overlap >= param_.bg_threshold()) return;
    require(window.x1 <= window.x2 && window.y1 <= window.y2, "the window's corners are swapped");
    require(!is_object || window.label > 0,
            "the class is {}; expected at least 1, since the overlap ({}) makes this an object",
            window.label, overlap);
    if (!is_object) window.label = 0;
    kinds_[is_object ? 1 : 0].push_back(std::ssize(windows_));
    windows_.push_back(window);
  }

  // Widens the window so that, scaled to the crop, it has context_pad pixels more on each side.
  Window with_context(Window window) const {
    const bool square = param_.crop_mode() == "square";
    if (param_.context_pad() == 0 && !square) return window;
    const double growth = crop_ / (crop_ - 2.0 * param_.context_pad());
    const int width = window.x2 - window.x1 + 1, height = window.y2 - window.y1 + 1;
    const auto widen = [&](int& first, int& last, int size) {
      const double center = first + size / 2.0;
      const double reach = std::min<double>(
          (square ? std::max(width, height) : size) / 2.0 * growth, kMaxCoordinate);
      first = static_cast<int>(std::lround(center - reach));
      last = static_cast<int>(std::lround(center + reach));
    };
    widen(window.x1, window.x2, width);
    widen(window.y1, window.y2, height);
    return window;
  }

  caffe::WindowDataParameter param_;
  int crop_;
  ImageList list_;
  uint32_t objects_per_batch_;
  std::vector<Window> windows_;
  std::array<std::vector<int64_t>, 2> kinds_;  // the background's windows, and the objects'
  uint64_t position_ = 0;
  uint64_t seed_ = 0;
};

}  // namespace

std::unique_ptr<Records> window_records(const LayerParameter& layer) {
  const caffe::WindowDataParameter& param = layer.window_data_param();
  const int64_t crop = layer.transform_param().crop_size();
  require(!param.source().empty(), "window_data_param needs a source");
  require(crop > 2 * int64_t{param.context_pad()},
          "crop_size is {}; expected more than twice context_pad ({})", crop, param.context_pad());
  require(param.crop_mode() == "warp" || param.crop_mode() == "square",
          "crop_mode is \"{}\"; expected warp or square", param.crop_mode());
  require(param.fg_fraction() >= 0 && param.fg_fraction() <= 1,
          "fg_fraction is {}; expected 0 to 1", param.fg_fraction());
  return std::make_unique<WindowRecords>(param, ImageSize::checked(3, crop, crop).height);
}

}  // namespace caffeine::data
