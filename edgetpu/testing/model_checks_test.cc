// Each check passes on a right answer, and fails on each kind of wrong one.

#include <chrono>

#include "edgetpu/fixtures/stand_in.h"
#include "edgetpu/testing/test_utils.h"
#include "gmock/gmock.h"
#include "gtest/gtest-spi.h"

namespace coral {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string Model(const std::string& name) { return TestDataPath(name + ".tflite"); }
// Each pixel is 192, 128, 32.
std::string Orange() { return TestDataPath("orange.png"); }

TEST(Checks, WithRandomInput) {
  for (const char* name : {"colours_uint8", "colours_int8", "colours_float32", "two_inputs"}) {
    TestWithRandomInput(Model(name));
  }
  TestWithRandomInput(Model("ssd_tf2"), 4);
  EXPECT_NONFATAL_FAILURE(TestWithRandomInput(Model("ssd_tf2"), 1), "has 4 outputs, not 1");
  EXPECT_NONFATAL_FAILURE(TestWithRandomInput(Model("infinite")), "not finite");
  EXPECT_NONFATAL_FAILURE(TestWithRandomInput(Model("absent")), "absent.tflite");
}

TEST(Checks, WithImage) {
  EXPECT_THAT(TestWithImage(Model("colours_int8"), Orange()), ElementsAre(ElementsAre(0.75, 0.5, 0.125)));
  EXPECT_NEAR(TestWithImage(Model("colours_float32"), Orange())[0][2], 32 / 127.5 - 1, 1e-5);
  EXPECT_NONFATAL_FAILURE(TestWithImage(Model("colours_int8"), "absent.bmp"), "absent.bmp");
  EXPECT_NONFATAL_FAILURE(TestWithImage(Model("tally"), Orange()), "an image is");
}

TEST(Checks, TopKContains) {
  const std::vector<ClassificationCandidate> best = {{4, 0.5}, {7, 0.25}};
  const std::vector<std::pair<int, float>> pairs = {{4, 0.5}};
  EXPECT_TRUE(TopKContains(best, 7) && TopKContains(pairs, 4));
  EXPECT_FALSE(TopKContains(best, 5) || TopKContains(pairs, 7));
}

TEST(Checks, Classification) {
  const std::string model = Model("colours_uint8");
  TestClassification(model, Orange(), 0.7, 0);
  TestClassification(model, Orange(), 0.4, 2, 1);
  EXPECT_NONFATAL_FAILURE(TestClassification(model, Orange(), 0.4, 1), "It gives 0 (0.75)");
  EXPECT_NONFATAL_FAILURE(TestClassification(model, Orange(), 0.75, 0), "score over 0.75");
  EXPECT_NONFATAL_FAILURE(TestClassification(model, Orange(), 0.1, 2, 2), "in its top 2");
}

TEST(Checks, ClassificationNormalisesSaturatesAndSwaps) {
  const std::string model = Model("colours_uint8");
  // Red falls below 0 and green rises above 255. Were they to wrap around, red would win.
  TestClassification(model, Orange(), 0.25, {193, 60, 0}, 0.99, 1, 1);
  EXPECT_NONFATAL_FAILURE(TestClassification(model, Orange(), 0.25, {193, 60, 0}, 0, 3, 0), "2 (0.5) 0 (0)");
  TestClassification(model, Orange(), 1, {0, 0, 0}, true, 0.7, 1, 2);
  EXPECT_NONFATAL_FAILURE(TestClassification(model, Orange(), 1, {0, 0, 100}, true, 0.7, 1, 2), "It gives 1 (0.5)");
  EXPECT_NONFATAL_FAILURE(TestClassification(model, Orange(), 1, {0, 0}, 0.7, 1, 0), "a mean for each");
}

TEST(Checks, Detection) {
  const std::string model = Model("ssd_tf1");
  const BoxCornerEncoding box{0.1, 0.1, 1, 0.7}, transposed{0.1, 0.1, 0.7, 1};
  TestDetection(model, Orange(), box, 16, 0.7, 0.99);
  EXPECT_NONFATAL_FAILURE(TestDetection(model, Orange(), box, 1, 0.4, 0.99), "expected_label");
  EXPECT_NONFATAL_FAILURE(TestDetection(model, Orange(), box, 16, 0.8, 0.99), "score_threshold");
  EXPECT_NONFATAL_FAILURE(TestDetection(model, Orange(), transposed, 16, 0.7, 0.8), "iou_threshold");
  EXPECT_NONFATAL_FAILURE(TestDetection(model, TestDataPath("black.png"), box, 16, 0, 0), "finds nothing");
  TestCatMsCocoDetection(model, 0.7, 0.99);
  EXPECT_NONFATAL_FAILURE(TestCatMsCocoDetection(model, 0.8, 0.99), "score_threshold");
}

TEST(Checks, Segmentation) {
  // 56 of 64 pixels are equal once 255 reads as 0, and 56 / 72 is 0.7778.
  const auto check = [](int size, float iou) {
    TestSegmentationWithArgmax("segment_argmax.tflite", "halves.png", "halves_truth.png", size, iou);
  };
  check(8, 0.777);
  EXPECT_NONFATAL_FAILURE(check(8, 0.778), "iou_threshold");
  EXPECT_NONFATAL_FAILURE(check(9, 0.5), "a map of 8x8");
}

TEST(Checks, SegmentationHandsBackItsMap) {
  const auto map_of = [](const std::string& model, bool has_argmax) {
    std::vector<uint8_t> map = {9};
    TestSegmentation(model, "halves.png", "halves_truth.png", 8, 0.777, has_argmax, &map);
    return map;
  };
  std::vector<uint8_t> halves;
  for (int at = 0; at < 64; ++at) halves.push_back(at % 8 < 4 ? 0 : 2);
  EXPECT_EQ(map_of("segment_argmax.tflite", true), halves);
  EXPECT_EQ(map_of("segment_scores.tflite", false), halves);
  EXPECT_NONFATAL_FAILURE(map_of("segment_scores.tflite", true), "model_has_argmax");
  EXPECT_NONFATAL_FAILURE(EXPECT_TRUE(map_of("absent.tflite", true).empty()), "absent.tflite");
}

TEST(Checks, MasksOverlap) {
  using Mask = std::vector<uint8_t>;
  EXPECT_FLOAT_EQ(IntersectionOverUnion(Mask{0, 7, 7}, Mask{0, 7, 3}), 0.5);
  EXPECT_EQ(IntersectionOverUnion(Mask{5, 6}, Mask{5, 6}), 1);
  EXPECT_EQ(IntersectionOverUnion(Mask{5, 6}, Mask{5}), 0);
  EXPECT_EQ(IntersectionOverUnion(Mask{}, Mask{}), 0);
}

TEST(Checks, Repeatability) {
  RepeatabilityTest(Model("ssd_tf1"), 20);
  EXPECT_NONFATAL_FAILURE(RepeatabilityTest(Model("recurrent"), 20), "differs in repeat 1");
  EXPECT_NONFATAL_FAILURE(RepeatabilityTest(Model("ssd_tf1"), 0), "no runs");
}

TEST(Checks, Stress) {
  const auto started = std::chrono::steady_clock::now();
  InferenceStressTest(Model("two_inputs"), 3, 0.01);
  EXPECT_GE(std::chrono::steady_clock::now() - started, std::chrono::milliseconds(30));
  EXPECT_NONFATAL_FAILURE(InferenceStressTest(Model("lookup"), 20), "fails when it is run");
}

benchmark::BenchmarkReporter::Run Benchmarked(const std::vector<std::string>& paths) {
  struct : benchmark::BenchmarkReporter {
    bool ReportContext(const Context&) override { return true; }
    void ReportRuns(const std::vector<Run>& runs) override { last = runs.back(); }
    Run last;
  } reporter;
  benchmark::RegisterBenchmark("models", [&](benchmark::State& state) {
    paths.size() == 1 ? BenchmarkModelOnEdgeTpu(paths[0], state) : BenchmarkModelsOnEdgeTpu(paths, state);
  })->Iterations(5);
  benchmark::RunSpecifiedBenchmarks(&reporter, "models");
  benchmark::ClearRegisteredBenchmarks();
  return reporter.last;
}

TEST(Benchmarks, RunModelsInTurnOnOneDevice) {
  // The second device is busy, so this fails if the engines are spread.
  const StandIn library("sound", "pb");
  const auto run = Benchmarked({Model("colours_uint8"), Model("on_edgetpu"), Model("on_edgetpu")});
  EXPECT_EQ(run.skip_message, "");
  EXPECT_EQ(run.iterations, 5);
  EXPECT_EQ(run.report_label, "pci:0");
  EXPECT_EQ(Benchmarked({Model("colours_uint8")}).report_label, "cpu");
}

TEST(Benchmarks, ReportAModelThatFails) {
  const StandIn library("sound", "");
  EXPECT_THAT(Benchmarked({Model("on_edgetpu")}).skip_message, HasSubstr("finds no Edge TPU"));
  EXPECT_THAT(Benchmarked({Model("colours_uint8"), Model("absent")}).skip_message, HasSubstr("absent.tflite"));
  EXPECT_THAT(Benchmarked({}).skip_message, HasSubstr("no model"));
}

}  // namespace
}  // namespace coral
