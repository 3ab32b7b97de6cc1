// Coral's own models and images, with the answers of Coral's own tests. On an Edge TPU, their compiled forms.

#include <filesystem>

#include "absl/flags/flag.h"
#include "edgetpu/testing/test_utils.h"
#include "gtest/gtest.h"
#include "tools/testkit/test_device.h"

namespace coral {
namespace {

bool OnEdgeTpu() { return samesight::TestDevice() == "edgetpu"; }
std::string Name(const std::string& stem) { return stem + (OnEdgeTpu() ? "_edgetpu.tflite" : ".tflite"); }

class PublicData : public testing::Test {
 protected:
  void SetUp() override {
    const std::filesystem::path anchor = std::getenv("SAMESIGHT_INPUT_PUBLIC_DATA");
    absl::SetFlag(&FLAGS_test_data_dir, anchor.parent_path() / "data/coral");
  }
};

// The public data has only one of the compiled forms. The others can be added to it from Coral's test_data.
#define MODEL(path, stem)                            \
  const std::string path = TestDataPath(Name(stem)); \
  if (OnEdgeTpu() && !std::filesystem::exists(path)) GTEST_SKIP() << path << " is not there"

TEST_F(PublicData, MobileNetV2) {
  MODEL(model, "mobilenet_v2_1.0_224_quant");
  TestClassification(model, TestDataPath("cat.bmp"), 0.7, 3, 286);
}

TEST_F(PublicData, MobileNetV1) {
  const std::string model = TestDataPath(Name("mobilenet_v1_0.25_128_quant"));
  float least = 0.36;
#if defined(__aarch64__)
  // XNNPACK rounds otherwise on Arm. LiteRT's own interpreter gives 83/256 there, and 93/256 on x86-64.
  if (!OnEdgeTpu()) least = 82.5 / 256;
#endif
  TestClassification(model, TestDataPath("cat.bmp"), least, 3, 283);
  InferenceStressTest(model, 20);
}

// .bazelrc leaves it out under qemu, where it takes many minutes.
TEST_F(PublicData, TenThousandRunsAgree) { RepeatabilityTest(TestDataPath(Name("mobilenet_v1_0.25_128_quant")), 10000); }

TEST_F(PublicData, Ssd) {
  MODEL(model, "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29");
  TestCatMsCocoDetection(model, 0.7, 0.8);
}

TEST_F(PublicData, DeepLab) {
  const std::string stem = "deeplabv3_mnv2_dm05_pascal_quant";
  MODEL(model, stem);
  TestSegmentationWithArgmax(Name(stem), "bird_segmentation.bmp", "bird_segmentation_mask.bmp", 513, 0.9);
}

TEST_F(PublicData, LstmKeepsItsStateUntilReset) {
  MODEL(model, "keras_lstm_mnist_ptq");
  BasicEngine engine(model);
  const std::vector<uint8_t> input(28 * 28, 10);
  const Outputs first = *engine.RunInference(input);
  EXPECT_NE(*engine.RunInference(input), first) << engine.status();
  EXPECT_TRUE(engine.ResetState().ok());
  EXPECT_EQ(*engine.RunInference(input), first);
}

TEST_F(PublicData, AModelThatLoadsAndThenFails) {
  BasicEngine engine(TestDataPath("model_invoking_error.tflite"));
  ASSERT_TRUE(engine.status().ok()) << engine.status();
  EXPECT_EQ(engine.RunInference(GetRandomInput(3)).status().code(), StatusCode::kRunFailed);
}

TEST_F(PublicData, ACompiledModelNeedsTheDelegate) {
  setenv("EDGETPU_LIBRARY", "no-such-library.so", 1);
  const Status status = BasicEngine(TestDataPath("mobilenet_v1_0.25_128_quant_edgetpu.tflite")).status();
  unsetenv("EDGETPU_LIBRARY");
  EXPECT_EQ(status.code(), StatusCode::kUnavailable) << status;
}

// The greatest and the mean difference between two images.
std::pair<int, double> Difference(const std::string& first, const std::string& second) {
  const StatusOr<Image> a = ReadImage(TestDataPath("../images/" + first), 3);
  const StatusOr<Image> b = ReadImage(TestDataPath("../images/" + second), 3);
  if (!a.ok() || !b.ok() || a->dims != b->dims) return {256, 256};
  std::pair<int, double> difference;
  for (size_t at = 0; at < a->pixels.size(); ++at) {
    const int gap = std::abs(a->pixels[at] - b->pixels[at]);
    difference = {std::max(difference.first, gap), difference.second + double(gap) / a->pixels.size()};
  }
  return difference;
}

TEST_F(PublicData, EveryFormOfImage) {
  for (const std::string name : {"pal1", "pal4", "pal8", "pal8w125", "rgb16-565", "rgb24"}) {
    EXPECT_LE(Difference("bmp/" + name + ".bmp", "bmp/reference/" + name + ".png").first, 1) << name;
  }
  EXPECT_LE(Difference("bmp/pal8topdown.bmp", "bmp/reference/pal8.png").first, 1);
  EXPECT_LE(Difference("bmp/pal8v5.bmp", "bmp/reference/pal8.png").first, 1);
  EXPECT_EQ(Difference("bmp/rgb32.bmp", "bmp/reference/rgb24.png").first, 0);
  for (const char orientation : std::string("2345678")) {
    EXPECT_LT(Difference(std::string("jpeg/hopper_orientation_") + orientation + ".jpg", "jpeg/hopper.jpg").second, 5);
  }
  EXPECT_LT(Difference("jpeg/pil_sample_cmyk.jpg", "jpeg/pil_sample_rgb.jpg").second, 6);
  for (const auto& entry : std::filesystem::directory_iterator(TestDataPath("../images/png"))) {
    EXPECT_EQ(ReadImage(entry.path(), 1)->dims, (ImageDims{32, 32, 1})) << entry.path();
  }
}

}  // namespace
}  // namespace coral
