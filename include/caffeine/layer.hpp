#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "caffeine/blob.hpp"
#include "caffeine/proto.hpp"

namespace caffeine {

// One step of a net, usable on its own over Blobs. A custom layer overrides Reshape, Forward_cpu
// and Backward_cpu, and the _gpu pair if it has CUDA code, which may use CUDA's default stream.
class Layer {
 public:
  static constexpr int kAny = 1 << 30;
  // How many bottoms and tops the layer takes.
  struct Arity {
    int min_bottoms = 0;
    int max_bottoms = kAny;
    int min_tops = 0;
    int max_tops = kAny;
  };

  explicit Layer(LayerParameter param) : layer_param_(std::move(param)) {}
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer() = default;

  // Checks the counts, makes the parameters and shapes the tops. With no precision named, the layer
  // computes in the type of its first bottom.
  void SetUp(const Blobs& bottom, const Blobs& top, const Execution& execution = {});
  virtual void Reshape(const Blobs& bottom, const Blobs& top) = 0;
  // Reshapes and computes the tops. Returns their sum weighted by the loss weights.
  double Forward(const Blobs& bottom, const Blobs& top);
  // Overwrites the diffs of the chosen bottoms and adds to those of the parameters.
  void Backward(const Blobs& top, const std::vector<bool>& propagate_down, const Blobs& bottom);

  virtual Arity arity() const { return {}; }
  // False for bottoms that have no gradient, such as labels.
  virtual bool AllowForceBackward(int /*bottom*/) const { return true; }
  // False for tops that pass no gradient back, such as a pooling mask.
  virtual bool top_has_gradient(int /*top*/) const { return true; }
  // False for blobs that solvers leave alone, such as running statistics.
  virtual bool learns(int /*param*/) const { return true; }
  // A loss layer's first top has weight 1 by default, and a prototxt may leave it out.
  virtual bool is_loss() const { return false; }

  const LayerParameter& layer_param() const { return layer_param_; }
  const std::string& type() const { return layer_param_.type(); }
  const Execution& execution() const { return execution_; }
  std::vector<std::shared_ptr<Blob>>& blobs() { return blobs_; }
  const std::vector<std::shared_ptr<Blob>>& blobs() const { return blobs_; }
  double loss(int top) const;  // the loss weight of a top
  bool param_propagate_down(int param) const;
  void set_param_propagate_down(int param, bool value);

  // The number of Forward calls so far, which with the seed fixes the next one's random numbers.
  uint64_t passes() const { return passes_; }
  void set_passes(uint64_t passes) { passes_ = passes; }

 protected:
  virtual void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) {}
  virtual void Forward_cpu(const Blobs& bottom, const Blobs& top) = 0;
  virtual void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                            const Blobs& bottom) = 0;
  virtual void Forward_gpu(const Blobs& bottom, const Blobs& top) { Forward_cpu(bottom, top); }
  virtual void Backward_gpu(const Blobs& top, const std::vector<bool>& propagate_down,
                            const Blobs& bottom) {
    Backward_cpu(top, propagate_down, bottom);
  }

  // In LayerSetUp, declares the next parameter. One that blobs() or the LayerParameter already has
  // is kept, if its shape fits; otherwise it is filled.
  Blob& AddParameter(const Shape& shape, const FillerParameter& filler = {});

  LayerParameter layer_param_;
  std::vector<std::shared_ptr<Blob>> blobs_;

 private:
  Execution execution_;
  std::vector<bool> frozen_;
  size_t declared_params_ = 0;
  uint64_t passes_ = 0;
};

class LayerRegistry {
 public:
  using Creator = std::function<std::unique_ptr<Layer>(const LayerParameter&)>;

  static bool AddCreator(const std::string& type, Creator creator);
  static std::unique_ptr<Layer> CreateLayer(const LayerParameter& param);
  static std::vector<std::string> LayerTypeList();
};

}  // namespace caffeine

#define CAFFEINE_JOIN_EXPANDED(a, b) a##b
#define CAFFEINE_JOIN(a, b) CAFFEINE_JOIN_EXPANDED(a, b)

// At namespace scope: CAFFEINE_REGISTER_LAYER("MyLayer", MyLayer);
#define CAFFEINE_REGISTER_LAYER(type, ...)                                                      \
  [[maybe_unused]] static const bool CAFFEINE_JOIN(caffeine_registered_, __LINE__) =            \
      ::caffeine::LayerRegistry::AddCreator(type, [](const ::caffeine::LayerParameter& param) { \
        return std::make_unique<__VA_ARGS__>(param);                                            \
      })
