#include "data/convert.hpp"

#include <fmt/format.h>
#include <glog/logging.h>

#include <algorithm>

#include "core/require.hpp"
#include "data/database_writer.hpp"
#include "data/order.hpp"
#include "data/parallel.hpp"
#include "data/sample.hpp"

namespace caffeine::data {
namespace {

constexpr int64_t kMaxRecords = 100'000'000;  // so that keys of eight digits keep the order
constexpr size_t kMaxKeyBytes = 511;          // LMDB's limit
constexpr int64_t kRecordsAtOnce = 256;

struct Job {
  std::string key;
  std::string place;
  std::string value;  // an image file's path or a Datum, and then the record
  int label = 0;
  ImageSize size;
  std::string fault;
};

class Conversion {
 public:
  Conversion(const std::string& database, const ConvertOptions& options, bool from_files)
      : options_(options), from_files_(from_files), writer_(database, options.backend) {
    const bool resizes = options.resize_height > 0 && options.resize_width > 0;
    require(resizes || (options.resize_height == 0 && options.resize_width == 0),
            "resize_height is {} and resize_width {}; expected both above 0, or neither",
            options.resize_height, options.resize_width);
  }

  DatabaseWriter& writer() { return writer_; }

  Converted run(int64_t count, const std::function<Job(int64_t)>& job_at) {
    require(count <= kMaxRecords, "there are {} records; expected at most {}", count, kMaxRecords);
    for (int64_t done = 0; done < count;) {
      std::vector<Job> jobs(std::min(kRecordsAtOnce, count - done));
      for (Job& job : jobs) job = job_at(done++);
      const bool slow = from_files_ || options_.encoded || options_.resize_height > 0;
      in_parallel(std::ssize(jobs), slow ? std::ssize(jobs) : 1, [&](int64_t i) {
        try {
          make_record(jobs[i]);
        } catch (const Error& error) {
          jobs[i].fault = jobs[i].place + ": " + error.what();
        }
      });
      for (const Job& job : jobs) store(job);
      if (options_.progress) options_.progress(done, count);
    }
    require(result_.written > 0, "there is no record to write");
    return result_;
  }

 private:
  void make_record(Job& job) const {
    const std::string source = from_files_ ? read_image_file(job.value) : std::move(job.value);
    Sample sample;
    from_files_ ? sample.set_image(source, options_.gray ? Color::gray : Color::bgr, job.label)
                : sample.parse(source, Color::as_stored);
    require(!options_.gray || sample.size().channels == 1,
            "it has {} channels, and only image files can be made gray", sample.size().channels);
    if (options_.resize_height > 0) sample.resize(options_.resize_height, options_.resize_width);
    job.size = sample.size();
    if (sample.is_float()) {
      require(!options_.encoded, "it holds floats; only bytes can be encoded");
      job.value = source;
      return;
    }
    Datum datum;
    datum.set_label(sample.label());
    std::string& pixels = *datum.mutable_data();
    pixels.resize(sample.pixel_bytes());
    sample.write_pixels(reinterpret_cast<uint8_t*>(pixels.data()));  // also proves the file sound
    if (options_.encoded) {
      datum.set_encoded(true);
      pixels = encode(source, pixels, job.size);
    } else {
      datum.set_channels(job.size.channels);
      datum.set_height(job.size.height);
      datum.set_width(job.size.width);
    }
    job.value = datum.SerializeAsString();
  }

  // A file that needs no change is kept as it is.
  std::string encode(const std::string& source, const std::string& pixels,
                     const ImageSize& size) const {
    const Encoding own = from_files_ ? encoding_of(source) : Encoding::png;
    const Encoding wanted = options_.encoding.value_or(own);
    if (from_files_ && wanted == own && decodes_to(source, size)) return source;
    return encode_image(reinterpret_cast<const uint8_t*>(pixels.data()), size, wanted);
  }

  static bool decodes_to(const std::string& encoded, const ImageSize& size) {
    try {
      return decode_image(encoded, Color::as_stored, nullptr) == size;
    } catch (const Error&) {
      return false;  // a PNG of 16 bits
    }
  }

  void store(const Job& job) {
    if (!job.fault.empty()) {
      require(from_files_ && options_.skip_bad, "{}{}", job.fault,
              from_files_ ? "; --skip_bad would leave it out" : "");
      LOG(WARNING) << job.fault;
      ++result_.skipped;
      return;
    }
    if (result_.written++ == 0) first_size_ = job.size;
    if (job.size != first_size_ && !std::exchange(sizes_differ_, true)) {
      const std::string fault = fmt::format("{}: the size is {}, but the first record's is {}",
                                            job.place, job.size.text(), first_size_.text());
      if (options_.check_size) throw Error(fault);
      LOG(WARNING) << fault << "; a Data layer will need a crop_size and no mean_file";
    }
    writer_.put(std::string_view(job.key).substr(0, kMaxKeyBytes), job.value);
  }

  const ConvertOptions& options_;
  bool from_files_;
  DatabaseWriter writer_;
  Converted result_;
  ImageSize first_size_;
  bool sizes_differ_ = false;
};

}  // namespace

// Arrays are read in their own order, so it is their keys that are shuffled.
Converted convert(Arrays& arrays, const std::string& database, const ConvertOptions& options) {
  Conversion conversion(database, options, false);
  Order order(arrays.count(), options.shuffle_seed.has_value());
  const Converted result = conversion.run(arrays.count(), [&](int64_t i) {
    Datum datum;
    arrays.next(datum);
    return Job{fmt::format("{:08}", order.at(i, options.shuffle_seed.value_or(0))),
               fmt::format("record {}", i), datum.SerializeAsString()};
  });
  arrays.require_end();
  conversion.writer().finish();
  return result;
}

Converted convert(ImageList list, const std::string& database, const ConvertOptions& options,
                  const std::vector<std::string>& classes) {
  Conversion conversion(database, options, true);
  const std::vector<std::string> faults = list.remove_unreadable();
  for (size_t i = options.skip_bad ? 0 : 1; i < faults.size(); ++i) LOG(WARNING) << faults[i];
  if (!faults.empty() && !options.skip_bad) {
    fail("{}; --skip_bad would leave out the {} of {} images that cannot be read", faults[0],
         faults.size(), faults.size() + list.images.size());
  }
  Order order(std::ssize(list.images), options.shuffle_seed.has_value());
  Converted result = conversion.run(std::ssize(list.images), [&](int64_t i) {
    const ListedImage& image = list.images[order.at(i, options.shuffle_seed.value_or(0))];
    return Job{fmt::format("{:08}_{}", i, image.name), list.place(image) + ": " + image.name,
               list.path(image), image.label};
  });
  result.skipped += std::ssize(faults);
  if (!classes.empty()) {
    conversion.writer().add_file("labels.txt", fmt::format("{}\n", fmt::join(classes, "\n")));
  }
  conversion.writer().finish();
  return result;
}

}  // namespace caffeine::data
