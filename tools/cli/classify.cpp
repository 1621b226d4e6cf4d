#include <fmt/format.h>
#include <glog/logging.h>

#include <algorithm>
#include <numeric>

#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "core/require.hpp"
#include "data/image_list.hpp"
#include "data/sample.hpp"
#include "io/text.hpp"

DECLARE_string(model);
DEFINE_string(train_net, "", "classify: the prototxt to take the scale, mean and crop from");
DEFINE_double(scale, 1, "classify: multiplies pixels, after the mean is taken");
DEFINE_int32(resize, 0, "classify: scale the image to this square, then crop its middle");

namespace caffeine::tools {
namespace {

constexpr size_t kBest = 5;

struct Preprocessing {
  double scale = 1;
  std::vector<double> mean;  // of each channel
  int64_t height = 0;        // before the crop
  int64_t width = 0;
};

// A .caffemodel keeps the layers of the net that it was trained in, unless a fork or HDF5 wrote it.
NetParameter training_net() {
  if (!FLAGS_train_net.empty()) return ReadNet(FLAGS_train_net).param;
  try {
    NetParameter net;
    ReadBinaryProto(FLAGS_weights, net);
    return DefineNet(std::move(net)).param;
  } catch (const Error&) {
    return {};
  }
}

caffe::TransformationParameter training_transform() {
  const NetParameter net = training_net();
  for (const LayerParameter& layer : net.layer()) {
    if (layer.type().ends_with("Data")) return layer.transform_param();
  }
  require(FLAGS_train_net.empty(), "{} has no data layer", FLAGS_train_net);
  LOG_IF(WARNING, !given("scale")) << FLAGS_weights << " does not say how pixels were scaled in "
                                   << "training; if they were, pass --scale or --train_net";
  return {};
}

Preprocessing choose_preprocessing(const std::string& mean_argument, const Blob& input) {
  const caffe::TransformationParameter trained = training_transform();
  Preprocessing chosen{given("scale") ? FLAGS_scale : trained.scale(),
                       {trained.mean_value().begin(), trained.mean_value().end()},
                       input.height(),
                       input.width()};
  const std::string file = mean_argument == "-" ? trained.mean_file() : mean_argument;
  if (!file.empty()) {
    BlobProto stored;
    ReadBinaryProto(file, stored);
    Blob image;
    at(file, [&] { image.FromProto(stored); });
    require(image.num_axes() >= 3 && image.count() > 0 &&
                image.count() == image.count(image.num_axes() - 3),
            "{}: the mean has shape {}; expected one image", file, to_string(image.shape()));
    const int64_t plane = image.count() / image.shape(-3);
    chosen.mean.clear();
    for (const float* first = image.cpu_data(); std::ssize(chosen.mean) < image.shape(-3);
         first += plane) {
      chosen.mean.push_back(std::accumulate(first, first + plane, 0.0) /
                            static_cast<double>(plane));
    }
    // The mean image is what tells the size that the crops were taken from.
    if (!FLAGS_train_net.empty() && trained.crop_size() > 0) {
      chosen.height = image.shape(-2);
      chosen.width = image.shape(-1);
    }
  }
  if (given("resize")) chosen.height = chosen.width = FLAGS_resize;
  if (chosen.mean.size() <= 1) {
    chosen.mean = std::vector(input.channels(), chosen.mean.empty() ? 0 : chosen.mean[0]);
  }
  require(std::ssize(chosen.mean) == input.channels(),
          "the mean has {} channels, but the net's input has {}", chosen.mean.size(),
          input.channels());
  require(chosen.height >= input.height() && chosen.width >= input.width(),
          "an image of {}x{} is smaller than the net's input, {}x{}", chosen.height, chosen.width,
          input.height(), input.width());
  return chosen;
}

void fill_input(const std::string& file, const Preprocessing& how, Blob& input) {
  const std::string encoded = data::read_image_file(file);
  std::vector<uint8_t> pixels;
  at(file, [&] {
    data::Sample image;
    image.set_image(encoded, input.channels() == 1 ? data::Color::gray : data::Color::bgr, 0);
    image.resize(how.height, how.width);
    pixels.resize(image.pixel_bytes());
    image.write_pixels(pixels.data());
  });
  const int64_t top = (how.height - input.height()) / 2, left = (how.width - input.width()) / 2;
  std::vector<double> values;
  for (int64_t c = 0; c < input.channels(); ++c) {
    for (int64_t y = top; y < top + input.height(); ++y) {
      for (int64_t x = left; x < left + input.width(); ++x) {
        values.push_back((pixels[(c * how.height + y) * how.width + x] - how.mean[c]) * how.scale);
      }
    }
  }
  input.set_data_values(values);
  LOG(INFO) << fmt::format("Applied: resize to {}x{}, central crop of {}x{}, mean {:g}, scale {:g}",
                           how.height, how.width, input.height(), input.width(),
                           fmt::join(how.mean, " "), how.scale);
}

}  // namespace

int classify_command(const Arguments& arguments) {
  require_arguments(arguments, 5, 5, "DEPLOY WEIGHTS MEAN LABELS IMAGE");
  FLAGS_model = arguments[0];
  FLAGS_weights = arguments[1];
  Net net(model_from_flags(TEST), net_options_from_flags(TEST));
  require(net.num_inputs() == 1 && net.num_outputs() == 1,
          "{} has {} inputs and {} outputs; expected a deploy net, with one of each", FLAGS_model,
          net.num_inputs(), net.num_outputs());
  Blob& input = *net.input_blobs()[0];
  require(input.num_axes() == 4 && (input.channels() == 1 || input.channels() == 3),
          "{}: the input has shape {}; expected images of 1 or 3 channels", FLAGS_model,
          to_string(input.shape()));
  load_all_weights(net);
  input.Reshape(1, input.channels(), input.height(), input.width());
  fill_input(arguments[4], choose_preprocessing(arguments[2], input), input);

  const std::vector<io::Line> labels = io::read_lines(arguments[3]);
  const std::vector<double> scores = net.Forward()[0]->data_values();
  require(labels.size() == scores.size(), "{} has {} labels, but the net gives {} scores",
          arguments[3], labels.size(), scores.size());
  std::vector<size_t> ranking(scores.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::stable_sort(ranking, std::greater(), [&](size_t i) { return scores[i]; });
  ranking.resize(std::min(ranking.size(), kBest));
  fmt::print("---------- Prediction for {} ----------\n", arguments[4]);
  for (const size_t i : ranking) fmt::print("{:.4f} - \"{}\"\n", scores[i], labels[i].text);
  return 0;
}

}  // namespace caffeine::tools
