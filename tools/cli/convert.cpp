#include "data/convert.hpp"

#include <gflags/gflags.h>
#include <glog/logging.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "cli/commands.hpp"
#include "cli/databases.hpp"
#include "core/random.hpp"
#include "core/require.hpp"
#include "io/text.hpp"

DECLARE_uint64(seed);
DEFINE_bool(gray, false, "convert: decode images to one channel, not three");
DEFINE_bool(shuffle, false, "convert: store the records in a random order");
DEFINE_int32(resize_height, 0, "convert: scale images to this height");
DEFINE_int32(resize_width, 0, "convert: scale images to this width");
DEFINE_bool(check_size, false, "convert: stop if the records differ in size");
DEFINE_bool(encoded, false, "convert: store PNG or JPEG files, not pixels");
DEFINE_string(encode_type, "", "convert: png or jpg; implies --encoded");
DEFINE_bool(skip_bad, false, "convert: leave out images that cannot be read or decoded");
DEFINE_bool(channels_last, false, "convert: an .npy file is N x H x W x C");
DEFINE_string(class_names, "", "convert: a file of the class folders' names, in the labels' order");

namespace caffeine::tools {
namespace {

data::ConvertOptions options_from_flags() {
  data::ConvertOptions options{.backend = backend_from_flags(),
                               .gray = FLAGS_gray,
                               .resize_height = FLAGS_resize_height,
                               .resize_width = FLAGS_resize_width,
                               .check_size = FLAGS_check_size,
                               .encoded = FLAGS_encoded || !FLAGS_encode_type.empty(),
                               .skip_bad = FLAGS_skip_bad,
                               .progress = RecordProgress()};
  if (FLAGS_shuffle) options.shuffle_seed = given("seed") ? FLAGS_seed : system_seed();
  const std::string& type = FLAGS_encode_type;
  require(type.empty() || type == "png" || type == "jpg" || type == "jpeg",
          "--encode_type is \"{}\"; expected png or jpg", type);
  if (!type.empty()) options.encoding = type == "png" ? data::Encoding::png : data::Encoding::jpeg;
  return options;
}

int report(const data::Converted& result, const std::string& database) {
  LOG_IF(WARNING, FLAGS_skip_bad) << "Skipped " << result.skipped << " images";
  LOG(INFO) << "Wrote " << result.written << " records to " << database;
  return 0;
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

data::Converted convert_class_folders(const std::string& folder, const std::string& database) {
  std::vector<std::string> classes;
  if (!FLAGS_class_names.empty()) {
    for (const io::Line& line : io::read_lines(FLAGS_class_names)) classes.push_back(line.text);
  }
  const data::ImageList list = data::list_class_folders(folder, classes);
  const data::Converted result = data::convert(list, database, options_from_flags(), classes);
  LOG(INFO) << "The names of the " << classes.size() << " classes are in "
            << (std::filesystem::path(database) / "labels.txt").string();
  return result;
}

data::Converted convert_any(const Arguments& inputs, const std::string& database) {
  const auto from_arrays = [&](const std::unique_ptr<data::Arrays>& arrays) {
    return data::convert(*arrays, database, options_from_flags());
  };
  const auto from_list = [&](const std::string& root) {
    return data::convert(data::ImageList::read(inputs.back(), root), database,
                         options_from_flags());
  };
  if (inputs.size() == 1 && is_folder(inputs[0])) return convert_class_folders(inputs[0], database);
  require(FLAGS_class_names.empty(), "--class_names is only for a folder of class folders");
  if (std::ranges::all_of(inputs, [](const auto& file) { return file.ends_with(".bin"); })) {
    return from_arrays(data::open_cifar(inputs));
  }
  require(inputs.size() <= 2, "convert was given {} inputs; only CIFAR's .bin files may be so many",
          inputs.size());
  const bool is_npy = inputs[0].ends_with(".npy");
  require(!is_npy || inputs.size() == 2, "{} needs its labels; expected DATA.npy LABELS.npy DB",
          inputs[0]);
  if (inputs.size() == 1) return from_list("");
  if (is_folder(inputs[0])) return from_list(std::filesystem::path(inputs[0]) / "");
  if (!is_npy) return from_arrays(data::open_idx(inputs[0], inputs[1]));
  return from_arrays(
      data::open_npy(inputs[0], inputs[1],
                     given("channels_last") ? std::optional(FLAGS_channels_last) : std::nullopt));
}

}  // namespace

int convert_command(const Arguments& arguments) {
  require_arguments(arguments, 2, INT_MAX,
                    "IMAGES LABELS DB, [ROOT] LIST DB, FOLDER DB or BATCH.bin... DB");
  return report(convert_any({arguments.begin(), arguments.end() - 1}, arguments.back()),
                arguments.back());
}

int convert_imageset_program(const Arguments& arguments) {
  require_arguments(arguments, 3, 3, "ROOT/ LIST DB");
  return report(data::convert(data::ImageList::read(arguments[1], arguments[0]), arguments[2],
                              options_from_flags()),
                arguments[2]);
}

}  // namespace caffeine::tools
