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

std::vector<Score> MeanScores::add_batch(Net& net) {
  net.Forward();
  loss_sum_ += net.loss();
  std::vector<Score> batch = scores_of(net);
  if (batches_++ == 0) return sums_ = batch;
  require(batch.size() == sums_.size(),
          "test batch {} has {} output values, but the first had {}, so they cannot be averaged",
          batches_ - 1, batch.size(), sums_.size());
  for (size_t i = 0; i < batch.size(); ++i) sums_[i].value += batch[i].value;
  return batch;
}

std::vector<Score> MeanScores::scores() const {
  std::vector<Score> means = sums_;
  for (Score& mean : means) mean.value /= batches_;
  return means;
}

}  // namespace caffeine
