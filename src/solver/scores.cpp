#include "solver/scores.hpp"

#include "core/require.hpp"

namespace caffeine {

std::string Score::to_string() const {
  std::string text = fmt::format("{} = {:g}", name, value);
  if (loss_weight != 0)
    text += fmt::format(" (* {:g} = {:g} loss)", loss_weight, loss_weight * value);
  return text;
}

std::vector<Score> scores_of(const Net& net) {
  std::vector<Score> scores;
  for (const int blob : net.output_blob_indices()) {
    for (const double value : net.blobs()[blob]->data_values()) {
      scores.push_back({net.blob_names()[blob], value, net.blob_loss_weights()[blob]});
    }
  }
  return scores;
}

std::vector<Score> MeanScores::add_batch(Net& net, double weight) {
  net.Forward();
  std::vector<Score> batch = scores_of(net);
  if (weight_sum_ == 0) {
    sums_ = batch;
    for (Score& sum : sums_) sum.value = 0;
  }
  require(batch.size() == sums_.size(),
          "a test batch has {} output values, but the first had {}, so they cannot be averaged",
          batch.size(), sums_.size());
  for (size_t i = 0; i < batch.size(); ++i) sums_[i].value += weight * batch[i].value;
  loss_sum_ += weight * net.loss();
  weight_sum_ += weight;
  return batch;
}

std::vector<Score> MeanScores::scores() const {
  std::vector<Score> means = sums_;
  for (Score& mean : means) mean.value /= weight_sum_;
  return means;
}

}  // namespace caffeine
