// The records of an ImageData layer.
#include "core/require.hpp"
#include "data/image_list.hpp"
#include "data/order.hpp"
#include "data/records.hpp"

namespace caffeine::data {
namespace {

class ListedRecords final : public Records {
 public:
  explicit ListedRecords(const caffe::ImageDataParameter& param)
      : Records({param.batch_size(), param.rand_skip()}),
        param_(param),
        list_(ImageList::read(param.source(), param.root_folder())),
        order_(std::ssize(list_.images), param.shuffle()) {
    list_.require_readable();
  }

  std::optional<int64_t> count() const override { return std::ssize(list_.images); }
  void choose_first(Slot& slot) override { slot.index = 0; }
  void choose_next(Slot& slot) override { slot.index = order_.at(position_++, seed_); }

  void start(uint64_t position, uint64_t seed) override {
    position_ = position;
    seed_ = seed;
  }

  void load(Slot& slot) const override {
    const ListedImage& image = list_.images[slot.index];
    slot.value = read_image_file(list_.path(image));
    slot.sample.set_image(slot.value, param_.is_color() ? Color::bgr : Color::gray, image.label);
    if (param_.new_height() > 0) slot.sample.resize(param_.new_height(), param_.new_width());
  }

  std::string place(const Slot& slot) const override {
    return list_.place(list_.images[slot.index]) + ": " + list_.images[slot.index].name;
  }

 private:
  caffe::ImageDataParameter param_;
  ImageList list_;
  Order order_;
  uint64_t position_ = 0;
  uint64_t seed_ = 0;
};

}  // namespace

std::unique_ptr<Records> listed_records(const caffe::ImageDataParameter& param) {
  require(!param.source().empty(), "image_data_param needs a source");
  require((param.new_height() == 0) == (param.new_width() == 0),
          "new_height is {} and new_width {}; expected both or neither", param.new_height(),
          param.new_width());
  return std::make_unique<ListedRecords>(param);
}

}  // namespace caffeine::data
