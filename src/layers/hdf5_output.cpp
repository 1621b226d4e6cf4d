#include <unistd.h>

#include <array>
#include <filesystem>

#include "caffeine/layer.hpp"
#include "core/require.hpp"
#include "io/files.hpp"
#include "io/hdf5.hpp"

namespace caffeine {
namespace {

using io::hdf5::File;

// The first pass replaces the file, and later ones add rows. Between passes the file is closed.
class Hdf5OutputLayer : public Layer {
 public:
  using Layer::Layer;
  Arity arity() const override { return {2, 2, 0, 0}; }
  bool AllowForceBackward(int /*bottom*/) const override { return false; }

  void Reshape(const Blobs& bottom, const Blobs& /*top*/) override {
    require(stored_shape(*bottom[0])[0] == stored_shape(*bottom[1])[0] && bottom[0]->count() > 0 &&
                bottom[1]->count() > 0,
            "its bottoms have shapes {} and {}; expected the same number of items in both",
            to_string(bottom[0]->shape()), to_string(bottom[1]->shape()));
  }

 private:
  static constexpr std::array kDatasets{"data", "label"};

  static Shape stored_shape(const Blob& blob) {
    Shape shape = blob.shape();
    if (shape.size() < 4) shape.resize(4, 1);
    return shape;
  }

  static void append(File& stored, const Blobs& bottom) {
    std::vector<io::hdf5::Dataset> datasets;  // open until the flush, which reports their failures
    for (size_t i = 0; i < bottom.size(); ++i) {
      Shape shape = stored_shape(*bottom[i]);
      if (!stored.has(kDatasets[i])) {
        stored.add_growing_dataset(kDatasets[i], shape, bottom[i]->type());
      }
      io::hdf5::Dataset& dataset = datasets.emplace_back(stored.dataset(kDatasets[i]));
      const int64_t rows = std::exchange(shape[0], dataset.shape().at(0));
      require(shape == dataset.shape(), "a batch of shape {} cannot be added to rows of {}",
              to_string(bottom[i]->shape()), to_string(dataset.shape()));
      dataset.append_rows(rows, bottom[i]->type(), bottom[i]->data().read(Device::cpu()));
    }
    stored.flush();
  }

  const std::string& file() const { return layer_param_.hdf5_output_param().file_name(); }

  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    require(!file().empty(), "hdf5_output_param needs a file_name");
    const std::string folder = std::filesystem::path(file()).replace_filename(".");
    if (access(folder.c_str(), W_OK | X_OK) != 0) io::fail_system(file(), "write", errno);
  }

  void Forward_cpu(const Blobs& bottom, const Blobs& /*top*/) override {
    if (started_) {
      // A write that fails midway would ruin the earlier rows. HDF5 gives back what it leaves
      // unused.
      constexpr int64_t kIndexBytes = 1 << 16;
      const int64_t values = bottom[0]->count() + bottom[1]->count();
      io::extend_file(file(),
                      2 * values * static_cast<int64_t>(size_of(bottom[0]->type())) + kIndexBytes);
      at(file(), [&] {
        File stored(file(), File::Mode::append);
        append(stored, bottom);
      });
      return;
    }
    File stored;
    append(stored, bottom);
    stored.save(file());
    started_ = true;
  }

  void Backward_cpu(const Blobs& /*top*/, const std::vector<bool>& /*propagate_down*/,
                    const Blobs& /*bottom*/) override {}

  bool started_ = false;
};

}  // namespace

CAFFEINE_REGISTER_LAYER("HDF5Output", Hdf5OutputLayer);

}  // namespace caffeine
