#include "edgetpu/cpp/detection_engine.h"

#include "edgetpu/cpp/ranking.h"

namespace coral {
namespace {

// NaN gives 0.
float Clipped(float value, float highest) { return std::fmin(std::fmax(value, 0.f), highest); }

constexpr float kHighestLabel = 1 << 24;

}  // namespace

DetectionEngine::DetectionEngine(const std::string& model_path, const std::string& device_path, int num_threads)
    : BasicEngine(model_path, device_path, num_threads) {
  // TensorFlow 1's, TensorFlow 2's, and that of the names in the latter's signature. The boxes' place tells them apart.
  constexpr Order kOrders[] = {{0, 1, 2, 3}, {1, 3, 0, 2}, {3, 2, 1, 0}};
  const std::vector<size_t> sizes = get_all_output_tensors_sizes();
  for (const Order& order : kOrders) {
    if (sizes.size() == 4 && sizes[order.count] == 1 && sizes[order.classes] == sizes[order.scores] &&
        sizes[order.boxes] == 4 * sizes[order.scores]) {
      order_ = order;
      return;
    }
  }
  Refuse("is no SSD, whose four outputs are boxes, classes, scores and their count");
}

StatusOr<std::vector<DetectionCandidate>> DetectionEngine::DetectWithInputTensor(const InputView& input,
                                                                                 float threshold, int top_k) {
  const StatusOr<Outputs> outputs = RunInference(input);
  CORAL_RETURN_IF_ERROR(outputs.status());
  const std::vector<float>& scores = (*outputs)[order_.scores];
  const size_t count = std::min<size_t>(Clipped(std::round((*outputs)[order_.count][0]), kHighestLabel), scores.size());
  const StatusOr<std::vector<int>> best = BestPlaces(scores.data(), count, threshold, top_k);
  CORAL_RETURN_IF_ERROR(best.status());
  std::vector<DetectionCandidate> candidates;
  for (const int row : *best) {
    const float* box = &(*outputs)[order_.boxes][4 * row];
    const int label = Clipped(std::round((*outputs)[order_.classes][row]), kHighestLabel);
    candidates.push_back(
        {{Clipped(box[0], 1), Clipped(box[1], 1), Clipped(box[2], 1), Clipped(box[3], 1)}, label, scores[row]});
  }
  return candidates;
}

}  // namespace coral
