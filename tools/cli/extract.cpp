#include <glog/logging.h>

#include <algorithm>
#include <climits>

#include "cli/commands.hpp"
#include "cli/databases.hpp"
#include "cli/model.hpp"
#include "core/require.hpp"
#include "data/database_writer.hpp"
#include "io/npy.hpp"
#include "layers/sources.hpp"
#include "solver/solver_nets.hpp"

namespace caffeine::tools {
namespace {

// How much of the data is run. The last batch may hold records that came round again.
struct Pass {
  int64_t batches = 0;
  int64_t batch_size = 1;
  int64_t surplus = 0;
};

Pass pass_of(const Net& net) {
  if (given("iterations")) return {iterations_from_flags()};
  for (size_t i = 0; i < net.layers().size(); ++i) {
    const auto* layer = dynamic_cast<const DataLayer*>(net.layers()[i].get());
    const auto records = layer != nullptr ? layer->source().record_count() : std::nullopt;
    if (!records) continue;
    const int64_t batch = net.top_vecs()[i][0]->shape(0);
    return {ceil_div(*records, batch), batch, round_up(*records, batch) - *records};
  }
  fail("the net has no data layer whose records can be counted; give --iterations");
}

// The items of one blob, on their way to an .npy file or a database.
class Features {
 public:
  Features(const Blob& blob, const std::string& output, const Pass& pass) : blob_(blob) {
    Shape shape = blob.shape();
    if (shape.empty()) shape.push_back(1);
    per_batch_ = shape[0];
    require(pass.surplus == 0 || per_batch_ % pass.batch_size == 0,
            "its shape is {}, so its items are not the {} records of a batch; give --iterations",
            to_string(blob.shape()), pass.batch_size);
    total_ = shape[0] = pass.batches * per_batch_ - pass.surplus * (per_batch_ / pass.batch_size);
    if (output.ends_with(".npy")) {
      array_ = std::make_unique<io::NpyWriter>(output, shape, blob.type());
      return;
    }
    require(blob.count() / per_batch_ <= INT_MAX / 8, "its items are too large for a database");
    database_ = std::make_unique<data::DatabaseWriter>(output, backend_from_flags());
    datum_.set_channels(static_cast<int>(blob.channels()));
    datum_.set_height(static_cast<int>(blob.height()));
    datum_.set_width(static_cast<int>(blob.width()));
  }

  void add_batch() {
    const int64_t items = std::min(per_batch_, total_ - written_),
                  size = blob_.count() / per_batch_;
    if (array_) {
      array_->append({static_cast<const char*>(blob_.data().read(Device::cpu())),
                      items * size * size_of(blob_.type())});
    } else {
      const std::vector<double> values = blob_.data_values();
      for (int64_t i = 0; i < items; ++i) {
        datum_.mutable_float_data()->Assign(&values[i * size], &values[i * size] + size);
        database_->put(fmt::format("{:010}", written_ + i), datum_.SerializeAsString());
      }
    }
    written_ += items;
  }

  int64_t finish() {
    array_ ? array_->finish() : database_->finish();
    return written_;
  }

 private:
  const Blob& blob_;
  int64_t per_batch_ = 0;
  int64_t total_ = 0;
  int64_t written_ = 0;
  std::unique_ptr<io::NpyWriter> array_;
  std::unique_ptr<data::DatabaseWriter> database_;
  Datum datum_;
};

void set_flag(const char* name, const std::string& value) {
  require(!gflags::SetCommandLineOption(name, value.c_str()).empty(),
          "the {} cannot be \"{}\"; expected a number", name, value);
}

}  // namespace

int extract_command(const Arguments& arguments) {
  require_arguments(arguments, 2, 2, "BLOB[,...] OUTPUT[,...]");
  const std::vector<std::string> blobs = split_list(arguments[0]),
                                 outputs = split_list(arguments[1]);
  require(!blobs.empty() && blobs.size() == outputs.size(),
          "there are {} blobs and {} outputs; expected one output for each", blobs.size(),
          outputs.size());
  NetOptions options = net_options_from_flags(TEST);
  options.keep = blobs;
  Net net(model_from_flags(TEST), options);
  warn_of_inputs(net);
  load_all_weights(net);

  const Pass pass = pass_of(net);
  std::vector<Features> all;
  for (size_t i = 0; i < blobs.size(); ++i) {
    require(std::ranges::count(outputs, outputs[i]) == 1, "{} is named twice", outputs[i]);
    at(fmt::format("blob \"{}\"", blobs[i]),
       [&] { all.emplace_back(*net.blob_by_name(blobs[i]), outputs[i], pass); });
  }
  RecordProgress progress;
  for (int64_t batch = 1; batch <= pass.batches; ++batch) {
    net.Forward();
    for (Features& features : all) features.add_batch();
    progress(batch * pass.batch_size, pass.batches * pass.batch_size);
  }
  for (size_t i = 0; i < all.size(); ++i) {
    const int64_t items = all[i].finish();
    LOG(INFO) << "Wrote " << items << " items of " << blobs[i] << " to " << outputs[i];
  }
  return 0;
}

int extract_features_program(const Arguments& arguments) {
  require_arguments(arguments, 6, 8,
                    "WEIGHTS NET BLOB[,...] DB[,...] BATCHES lmdb|leveldb [CPU|GPU] [ID]");
  set_flag("weights", arguments[0]);
  set_flag("model", arguments[1]);
  set_flag("iterations", arguments[4]);
  set_flag("backend", arguments[5]);
  const std::string mode = arguments.size() > 6 ? arguments[6] : "CPU";
  require(mode == "CPU" || mode == "GPU", "the mode is \"{}\"; expected CPU or GPU", mode);
  if (mode == "GPU") set_flag("gpu", arguments.size() > 7 ? arguments[7] : "0");
  return extract_command({arguments[2], arguments[3]});
}

}  // namespace caffeine::tools
