#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "caffeine/net.hpp"

namespace caffeine {

// A net's layers, set up and wired so that every value has one writer. "In place" in a prototxt
// only gives several values one name.
struct Model {
  struct Value {
    int name = -1;  // none for a loss layer's omitted top
    double loss_weight = 0;
    bool consumed = false;
    bool empty = false;  // since a Filter selected nothing; it is planned as one item of zeros
    std::shared_ptr<Blob> blob;  // has the shape; only custom layers give it contents
  };
  struct Name {
    int first;  // values
    int last;
    bool is_input;
    bool kept = true;
  };
  struct Entry {
    std::string location;
    std::vector<int> bottoms;  // values
    std::vector<int> tops;
    Blobs bottom_blobs;  // theirs
    Blobs top_blobs;
    std::vector<int> params;  // learnables
    std::vector<std::shared_ptr<Blob>> param_blobs;
    bool idle = false;  // it has no items, or follows a Filter that is about to end the pass
  };

  Model(const NetDefinition& definition, const NetOptions& options);

  // Follows the inputs' shapes, if they have changed or `always`.
  void reshape(bool always);
  // All that the other shapes follow from: those of the inputs, then what each Filter expects.
  std::vector<Shape> input_shapes() const;
  // Later Filters then expect nothing, since their old counts may not go with this one.
  void expect_selection(int layer, int64_t count);
  // Makes each layer that shares a parameter use its owner's storage.
  void link_shared_parameters();
  void require_same_parameters() const;

  std::string name;
  Phase phase;
  NetOptions options;  // with precision and seed set
  bool force_backward;

  // By layer.
  std::vector<std::shared_ptr<Layer>> layers;
  std::vector<std::string> layer_names;
  std::vector<Entry> entries;
  std::vector<Blobs> bottom_vecs;
  std::vector<Blobs> top_vecs;

  std::vector<Value> values;

  Blobs carried;             // the states that recurrent layers keep from pass to pass
  std::vector<int> filters;  // layers
  // While a pass is being repeated for a Filter: the layers that have read or written their data.
  int layers_done = 0;

  // By name.
  std::vector<Name> names;
  std::vector<std::string> blob_names;
  std::vector<std::shared_ptr<Blob>> blobs;
  std::vector<double> blob_loss_weights;
  std::unordered_map<std::string, int> name_index;
  std::vector<int> input_indices;
  std::vector<int> output_indices;
  Blobs inputs;
  Blobs outputs;

  // By learnable: a parameter, however many layers share it.
  Blobs learnables;
  std::vector<float> lr_mults;
  std::vector<float> decay_mults;

 private:
  struct Sharing;

  void add_layer(LayerParameter param, const std::string& location, uint64_t index,
                 Sharing& sharing);
  int add_value(const std::string* top, const LayerParameter& param, bool is_input);
  void add_parameters(Entry& entry, const Layer& layer, Sharing& sharing);
  void find_outputs();
  void choose_kept();
  void reshape_layer(size_t layer);
  void publish_shapes();

  std::vector<Shape> shaped_for_;  // empty after a reshape that failed
};

// Whether a layer belongs in a net of this phase, level and stages.
bool is_included(const LayerParameter& layer, const caffe::NetState& state);

}  // namespace caffeine
