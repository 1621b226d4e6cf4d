#pragma once

#include <memory>
#include <vector>

#include "caffeine/layer.hpp"
#include "core/require.hpp"
#include "ops/op.hpp"

namespace caffeine {

// A built-in layer: it reads its parameters, infers shapes and names an op. In a Net the plan takes
// the op; on its own the layer runs it in Caffe's layout.
class OpLayer : public Layer {
 public:
  // One use of the op, on some of the bottoms and tops.
  struct Use {
    std::shared_ptr<ops::Op> op;
    std::vector<int> bottoms;
    std::vector<int> tops;
  };

  explicit OpLayer(const LayerParameter& param);
  ~OpLayer() override;

  void Reshape(const Blobs& bottom, const Blobs& top) final;
  // For Blobs that have been through Reshape.
  std::vector<Use> uses(const Blobs& bottom, const Blobs& top) const;

 protected:
  // By default, every top is shaped like the first bottom.
  virtual void infer_shapes(const Blobs& bottom, const Blobs& top);
  // Null if there is nothing to compute.
  virtual std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const = 0;
  // Whether each bottom goes through the op separately, to the top of the same index.
  virtual bool pairwise() const { return false; }

  std::string bottom_name(int index) const;  // `bottom "data"`, for messages

 private:
  class Alone;

  void Forward_cpu(const Blobs& bottom, const Blobs& top) final;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) final;

  std::unique_ptr<Alone> alone_;
};

}  // namespace caffeine
