#include "edgetpu/testing/model_checks.h"

#include <chrono>
#include <cmath>
#include <cstring>
#include <thread>

#include "edgetpu/cpp/detection_engine.h"
#include "edgetpu/cpp/segmentation_engine.h"
#include "edgetpu/testing/images.h"
#include "edgetpu/testing/random_inputs.h"
#include "edgetpu/testing/test_data.h"
#include "gtest/gtest.h"

namespace coral {
namespace {

constexpr int kCocoCat = 16, kUnlabelled = 255;
constexpr BoxCornerEncoding kCatBox{0.1, 0.1, 1.0, 0.7};

bool Succeeded(const Status& status) {
  if (!status.ok()) ADD_FAILURE() << status;
  return status.ok();
}

// No means stand for the engine's default.
struct Normalisation {
  float scale = 1;
  std::vector<float> means;
  bool bgr = false;
};

// An image as an engine's input. If it is not ok, the test has failed.
class ImageInput {
 public:
  ImageInput(const BasicEngine& engine, const std::string& path, Normalisation given = {}) {
    if (!Succeeded(engine.status())) return;
    const std::vector<int> shape = engine.get_input_tensor_shape();
    if (shape.size() != 4 || shape[0] != 1) {
      ADD_FAILURE() << engine.model_path() << " takes " << testing::PrintToString(shape)
                    << ", and an image is 1, height, width, channels.";
      return;
    }
    const size_t channels = shape[3];
    takes_floats_ = engine.inputs()[0].type == ElementType::kFloat32;
    if (given.means.empty()) {
      given.means.assign(channels, takes_floats_ ? 127.5 : 0);
      if (takes_floats_) given.scale = 127.5;
    }
    if (given.means.size() != channels || !(given.scale > 0)) {
      ADD_FAILURE() << "give a scale above 0, and a mean for each of the " << channels << " channels.";
      return;
    }
    const std::vector<uint8_t> pixels = GetInputFromImage(path, {shape[1], shape[2], shape[3]});
    for (size_t at = 0; at < pixels.size(); ++at) {
      const size_t channel = at % channels, from = given.bgr ? at + channels - 1 - 2 * channel : at;
      floats_.push_back((pixels[from] - given.means[channel]) / given.scale);
      bytes_.push_back(std::fmin(std::fmax(floats_.back(), 0.f), 255.f));
    }
  }

  bool ok() const { return !bytes_.empty(); }
  InputView view() const { return takes_floats_ ? InputView(floats_) : InputView(bytes_); }

 private:
  std::vector<float> floats_;
  std::vector<uint8_t> bytes_;
  bool takes_floats_ = false;
};

bool HasRuns(int runs) {
  EXPECT_GT(runs, 0) << "a test of no runs shows nothing.";
  return runs > 0;
}

}  // namespace

void TestWithRandomInput(const std::string& model_path, int expected_num_output_tensors) {
  BasicEngine engine(model_path);
  const StatusOr<Outputs> outputs = engine.RunInferenceWithInputs(RandomInputs(engine).views());
  if (!Succeeded(outputs.status())) return;
  if (expected_num_output_tensors >= 0 && outputs->size() != size_t(expected_num_output_tensors)) {
    ADD_FAILURE() << model_path << " has " << outputs->size() << " outputs, not " << expected_num_output_tensors << ".";
  }
  for (const std::vector<float>& values : *outputs) {
    EXPECT_TRUE(std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); }))
        << model_path << " gives values that are not finite.";
  }
}

Outputs TestWithImage(const std::string& model_path, const std::string& image_path) {
  BasicEngine engine(model_path);
  const ImageInput input(engine, image_path);
  if (!input.ok()) return {};
  const StatusOr<Outputs> outputs = engine.RunInference(input.view());
  Succeeded(outputs.status());
  return *outputs;
}

bool TopKContains(const std::vector<ClassificationCandidate>& topk, int label) {
  return std::any_of(topk.begin(), topk.end(), [&](const auto& each) { return each.id == label; });
}

bool TopKContains(const std::vector<std::pair<int, float>>& topk, int label) {
  return std::any_of(topk.begin(), topk.end(), [&](const auto& each) { return each.first == label; });
}

void TestClassification(const std::string& model_path, const std::string& image_path, float effective_scale,
                        const std::vector<float>& effective_means, bool rgb2bgr, float score_threshold, int k,
                        int expected_topk_label) {
  ClassificationEngine engine(model_path);
  const ImageInput input(engine, image_path, {effective_scale, effective_means, rgb2bgr});
  if (!input.ok()) return;
  const auto best = engine.ClassifyWithInputTensor(input.view(), -INFINITY, k);
  if (!Succeeded(best.status())) return;
  testing::Message seen;
  for (const auto& [id, score] : *best) {
    if (id == expected_topk_label && score > score_threshold) return;
    seen << " " << id << " (" << score << ")";
  }
  ADD_FAILURE() << model_path << " does not give " << image_path << " the label " << expected_topk_label
                << " in its top " << k << " with a score over " << score_threshold << ". It gives" << seen << ".";
}

void TestClassification(const std::string& model_path, const std::string& image_path, float effective_scale,
                        const std::vector<float>& effective_means, float score_threshold, int k,
                        int expected_topk_label) {
  TestClassification(model_path, image_path, effective_scale, effective_means, false, score_threshold, k,
                     expected_topk_label);
}

void TestClassification(const std::string& model_path, const std::string& image_path, float score_threshold, int k,
                        int expected_topk_label) {
  TestClassification(model_path, image_path, 1, {}, false, score_threshold, k, expected_topk_label);
}

void TestClassification(const std::string& model_path, const std::string& image_path, float score_threshold,
                        int expected_top1_label) {
  TestClassification(model_path, image_path, score_threshold, 1, expected_top1_label);
}

void TestDetection(const std::string& model_path, const std::string& image_path, const BoxCornerEncoding& expected_box,
                   int expected_label, float score_threshold, float iou_threshold) {
  DetectionEngine engine(model_path);
  const ImageInput input(engine, image_path);
  if (!input.ok()) return;
  const auto best = engine.DetectWithInputTensor(input.view(), -INFINITY, 1);
  if (!Succeeded(best.status())) return;
  if (best->empty()) {
    ADD_FAILURE() << model_path << " finds nothing in " << image_path << ".";
    return;
  }
  const auto& [box, label, score] = best->front();
  EXPECT_EQ(label, expected_label) << model_path << " on " << image_path;
  EXPECT_GT(score, score_threshold) << model_path << " on " << image_path;
  EXPECT_GT(IntersectionOverUnion(box, expected_box), iou_threshold) << box << " against " << expected_box;
}

void TestCatMsCocoDetection(const std::string& model_path, float score_threshold, float iou_threshold) {
  TestDetection(model_path, TestDataPath("cat.bmp"), kCatBox, kCocoCat, score_threshold, iou_threshold);
}

void TestSegmentation(const std::string& model_name, const std::string& image_name, const std::string& truth_name,
                      int size, float iou_threshold, bool model_has_argmax, std::vector<uint8_t>* pred_segmentation) {
  if (const BasicEngine engine(TestDataPath(model_name)); engine.status().ok()) {
    const bool has_argmax = engine.outputs()[0].size() == size_t(size) * size;
    EXPECT_EQ(model_has_argmax, has_argmax) << model_name << " for a map of " << size << "x" << size;
  }
  TestSegmentationWithArgmax(model_name, image_name, truth_name, size, iou_threshold, pred_segmentation);
}

void TestSegmentationWithArgmax(const std::string& model_name, const std::string& image_name,
                                const std::string& truth_name, int size, float iou_threshold,
                                std::vector<uint8_t>* pred_segmentation) {
  if (pred_segmentation) pred_segmentation->clear();
  SegmentationEngine engine(TestDataPath(model_name));
  const ImageInput input(engine, TestDataPath(image_name));
  const StatusOr<Image> truth = ReadImage(TestDataPath(truth_name), 1);
  if (!input.ok() || !Succeeded(truth.status())) return;
  const StatusOr<Segmentation> map = engine.SegmentWithInputTensor(input.view());
  if (!Succeeded(map.status())) return;
  if (map->height != size || map->width != size) {
    ADD_FAILURE() << model_name << " gives a map of " << map->width << "x" << map->height << ", not of " << size << ".";
    return;
  }
  std::vector<uint8_t> predicted, expected;
  for (size_t at = 0; at < map->labels.size(); ++at) {
    if (map->labels[at] != uint8_t(map->labels[at])) {
      ADD_FAILURE() << model_name << " gives the class " << map->labels[at] << ", which no gray image can hold.";
      return;
    }
    // The nearest pixel, since a blend of two class ids is a third class.
    const size_t row = at / size * truth->dims[0] / size, column = at % size * truth->dims[1] / size;
    const int label = truth->pixels[row * truth->dims[1] + column];
    predicted.push_back(map->labels[at]);
    expected.push_back(label == kUnlabelled ? 0 : label);
  }
  EXPECT_GT(IntersectionOverUnion(predicted, expected), iou_threshold)
      << model_name << " on " << image_name << " against " << truth_name;
  if (pred_segmentation) *pred_segmentation = std::move(predicted);
}

void RepeatabilityTest(const std::string& model_path, int runs) {
  BasicEngine engine(model_path);
  const RandomInputs inputs(engine);
  const StatusOr<Outputs> first = engine.RunInferenceWithInputs(inputs.views());
  if (!HasRuns(runs) || !Succeeded(first.status())) return;
  for (int run = 1; run <= runs; ++run) {
    const StatusOr<Outputs> again = engine.RunInferenceWithInputs(inputs.views());
    if (!Succeeded(again.status())) return;
    for (size_t index = 0; index < first->size(); ++index) {
      const std::vector<float>&before = (*first)[index], &now = (*again)[index];
      if (!now.empty() && std::memcmp(before.data(), now.data(), now.size() * sizeof(float)) != 0) {
        ADD_FAILURE() << "output " << index << " of " << model_path << " differs in repeat " << run << ".";
        return;
      }
    }
  }
}

void InferenceStressTest(const std::string& model_path, int runs, double sleep_sec) {
  BasicEngine engine(model_path);
  if (!HasRuns(runs)) return;
  for (int run = 0; run < runs; ++run) {
    SCOPED_TRACE(testing::Message() << "run " << run);
    if (!Succeeded(engine.RunInferenceWithInputs(RandomInputs(engine, run).views()).status())) return;
    std::this_thread::sleep_for(std::chrono::duration<double>(sleep_sec));
  }
}

}  // namespace coral
