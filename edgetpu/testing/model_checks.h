// Checks of a model, for GoogleTest. Each adds a non-fatal failure that says what was seen.

#ifndef EDGETPU_TESTING_MODEL_CHECKS_H_
#define EDGETPU_TESTING_MODEL_CHECKS_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "edgetpu/cpp/basic_engine.h"
#include "edgetpu/cpp/boxes.h"
#include "edgetpu/cpp/classification_engine.h"

namespace coral {

// The model runs, and its outputs are finite and as many as expected. -1 takes any number.
void TestWithRandomInput(const std::string& model_path, int expected_num_output_tensors = -1);

// The model's outputs for the image. Here and below, a float model gets pixel / 127.5 - 1 unless means are given.
Outputs TestWithImage(const std::string& model_path, const std::string& image_path);

bool TopKContains(const std::vector<ClassificationCandidate>& topk, int label);
bool TopKContains(const std::vector<std::pair<int, float>>& topk, int label);

// The label is among the best `k`, with a score over the threshold. The model gets (pixel - mean) / scale, saturated to
// uint8 unless it takes floats. The means are in the order of its channels, which with `rgb2bgr` is B, G, R.
void TestClassification(const std::string& model_path, const std::string& image_path, float effective_scale,
                        const std::vector<float>& effective_means, bool rgb2bgr, float score_threshold, int k,
                        int expected_topk_label);
void TestClassification(const std::string& model_path, const std::string& image_path, float effective_scale,
                        const std::vector<float>& effective_means, float score_threshold, int k,
                        int expected_topk_label);
void TestClassification(const std::string& model_path, const std::string& image_path, float score_threshold, int k,
                        int expected_topk_label);
void TestClassification(const std::string& model_path, const std::string& image_path, float score_threshold,
                        int expected_top1_label);

// The one best candidate has the label, and a score and an IoU with the box that are over their thresholds.
void TestDetection(const std::string& model_path, const std::string& image_path, const BoxCornerEncoding& expected_box,
                   int expected_label, float score_threshold, float iou_threshold);

// The same for COCO's cat, label 16, in Coral's cat.bmp under --test_data_dir.
void TestCatMsCocoDetection(const std::string& model_path, float score_threshold, float iou_threshold);

// Of two maps of class ids: equal pixels / (2 * all - equal). 0 for maps that are empty or of different sizes.
// As a template it leaves lists in braces to the function for boxes.
template <typename Id>
float IntersectionOverUnion(const std::vector<Id>& mask1, const std::vector<Id>& mask2) {
  if (mask1.empty() || mask1.size() != mask2.size()) return 0;
  double equal = 0;
  for (size_t at = 0; at < mask1.size(); ++at) equal += mask1[at] == mask2[at];
  return equal / (2 * mask1.size() - equal);
}

// That IoU with the truth is over the threshold, for a model whose map is `size` by `size`. The names go through
// TestDataPath. The truth is a gray image of class ids, whose 255 reads as 0. `pred_segmentation`, unless it is null,
// gets the predicted map, as for comparing the CPU's with the Edge TPU's. It is empty if the model did not give one.
void TestSegmentation(const std::string& model_name, const std::string& image_name, const std::string& truth_name,
                      int size, float iou_threshold, bool model_has_argmax, std::vector<uint8_t>* pred_segmentation);

// The same, with or without ArgMax in the model.
void TestSegmentationWithArgmax(const std::string& model_name, const std::string& image_name,
                                const std::string& truth_name, int size, float iou_threshold,
                                std::vector<uint8_t>* pred_segmentation = nullptr);

// Each of `runs` more runs on one input gives the first one's outputs, bit for bit. State is not reset between them.
void RepeatabilityTest(const std::string& model_path, int runs);

// Each of `runs` runs on new random inputs succeeds, with a pause after it.
void InferenceStressTest(const std::string& model_path, int runs, double sleep_sec = 0);

}  // namespace coral

#endif  // EDGETPU_TESTING_MODEL_CHECKS_H_
