#include "edgetpu/cpp/classification_engine.h"

#include "edgetpu/cpp/ranking.h"

namespace coral {
namespace {

bool IsList(const TensorInfo& tensor) {
  return std::count_if(tensor.shape.begin(), tensor.shape.end(), [](int length) { return length != 1; }) <= 1;
}

}  // namespace

ClassificationEngine::ClassificationEngine(const std::string& model_path, const std::string& device_path,
                                           int num_threads)
    : BasicEngine(model_path, device_path, num_threads) {
  if (outputs().size() != 1 || !IsList(outputs()[0])) Refuse("is no classifier, whose one output is a list of scores");
}

StatusOr<std::vector<ClassificationCandidate>> ClassificationEngine::ClassifyWithInputTensor(const InputView& input,
                                                                                             float threshold,
                                                                                             int top_k) {
  const StatusOr<Outputs> outputs = RunInference(input);
  CORAL_RETURN_IF_ERROR(outputs.status());
  const std::vector<float>& scores = outputs->front();
  const StatusOr<std::vector<int>> best = BestPlaces(scores.data(), scores.size(), threshold, top_k);
  CORAL_RETURN_IF_ERROR(best.status());
  std::vector<ClassificationCandidate> candidates;
  for (const int id : *best) candidates.push_back({id, scores[id]});
  return candidates;
}

}  // namespace coral
