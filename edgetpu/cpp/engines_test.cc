#include <fstream>
#include <random>
#include <thread>

#include "edgetpu/cpp/classification_engine.h"
#include "edgetpu/cpp/detection_engine.h"
#include "edgetpu/cpp/model_file.h"
#include "edgetpu/cpp/segmentation_engine.h"
#include "gmock/gmock.h"

// The bytes that the program has allocated and not freed, as AddressSanitizer counts them.
extern "C" size_t __sanitizer_get_current_allocated_bytes();

namespace coral {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::IsEmpty;

std::string Model(const std::string& name) { return "edgetpu/fixtures/data/" + name + ".tflite"; }

template <typename T = uint8_t>
std::vector<T> Filled(T red, T green, T blue, int pixels = 8 * 12) {
  std::vector<T> values;
  while (pixels--) values.insert(values.end(), {red, green, blue});
  return values;
}

std::string Written(const std::vector<char>& bytes) {
  const std::string path = testing::TempDir() + "written.tflite";
  std::ofstream(path, std::ios::binary).write(bytes.data(), bytes.size());
  return path;
}

TEST(BasicEngine, DescribesItsModel) {
  BasicEngine engine(Model("ssd_tf1"));
  ASSERT_TRUE(engine.status().ok()) << engine.status();
  EXPECT_THAT(engine.get_input_tensor_shape(), ElementsAre(1, 8, 12, 3));
  EXPECT_THAT(engine.get_all_output_tensors_sizes(), ElementsAre(16, 4, 4, 1));
  EXPECT_EQ(engine.device_path(), "cpu");
  EXPECT_EQ(engine.get_inference_time(), 0);
  ASSERT_TRUE(engine.RunInference(Filled<uint8_t>(1, 2, 3)).ok());
  EXPECT_GT(engine.get_inference_time(), 0);
}

TEST(BasicEngine, DequantisesEachType) {
  const Outputs expected = {{0.75, 0.5, 0.125}};
  const std::vector<float> reals = Filled<float>(0.75, 0.5, 0.125);
  for (const char* name : {"colours_uint8", "colours_int8"}) {
    EXPECT_EQ(*BasicEngine(Model(name)).RunInference(Filled<uint8_t>(192, 128, 32)), expected) << name;
    EXPECT_EQ(*BasicEngine(Model(name)).RunInference(reals), expected) << name;
  }
  EXPECT_EQ(*BasicEngine(Model("colours_int8")).RunInference(Filled<int8_t>(64, 0, -96)), expected);
  EXPECT_THAT(*BasicEngine(Model("colours_float32")).RunInference(reals),
              ElementsAre(testing::Pointwise(FloatNear(1e-6), expected[0])));
}

TEST(BasicEngine, SaturatesFloatsThatItQuantises) {
  EXPECT_THAT(*BasicEngine(Model("colours_int8")).RunInference(Filled<float>(1e30, -5, NAN)),
              ElementsAre(ElementsAre(255.f / 256, 0, 0)));
}

TEST(BasicEngine, TakesSeveralInputsInTheGraphsOrder) {
  BasicEngine engine(Model("two_inputs"));
  const std::vector<float> a = {5, 7}, b = {1, 2};
  EXPECT_THAT(*engine.RunInferenceWithInputs({a, b}), ElementsAre(ElementsAre(6, 9), ElementsAre(4, 5)));
  EXPECT_EQ(engine.inputs()[0].name, "a");
  EXPECT_EQ(engine.outputs()[1].name, "difference");
  EXPECT_THAT(engine.RunInference(a).status().message(), HasSubstr("takes 2 inputs, and got 1"));
}

TEST(BasicEngine, ResetsBothKindsOfState) {
  const std::vector<float> two = {2};
  for (const char* name : {"recurrent", "tally"}) {
    BasicEngine engine(Model(name));
    EXPECT_EQ(*engine.RunInference(two), Outputs{{2}}) << engine.status();
    EXPECT_EQ(*engine.RunInference(two), Outputs{{4}});
    EXPECT_TRUE(engine.ResetState().ok());
    EXPECT_EQ(*engine.RunInference(two), Outputs{{2}}) << name;
  }
}

TEST(BasicEngine, ReportsBadFilesAndArguments) {
  BasicEngine missing("no/such.tflite");
  EXPECT_EQ(missing.status().code(), StatusCode::kNotFound);
  EXPECT_THAT(missing.RunInference(Filled<uint8_t>(0, 0, 0)).status().message(), HasSubstr("no/such.tflite"));
  EXPECT_THAT(missing.get_input_tensor_shape(), IsEmpty());
  EXPECT_FALSE(missing.ResetState().ok());
  EXPECT_EQ(BasicEngine("edgetpu").status().code(), StatusCode::kNotFound);
  EXPECT_THAT(BasicEngine("edgetpu/fixtures/data/cat.bmp").status().message(), HasSubstr("not a TFLite model"));
  EXPECT_EQ(BasicEngine(Model("lookup"), "", -1).status().code(), StatusCode::kInvalidArgument);

  BasicEngine engine(Model("colours_float32"));
  EXPECT_THAT(engine.RunInference(std::vector<float>(5)).status().message(), HasSubstr("288 values, and got 5"));
  EXPECT_THAT(engine.RunInference(Filled<uint8_t>(0, 0, 0)).status().message(), HasSubstr("float32, and got uint8"));
}

TEST(BasicEngine, GoesOnAfterARunThatFails) {
  BasicEngine engine(Model("lookup"));
  const Status failure = engine.RunInference(std::vector<int32_t>{9}).status();
  EXPECT_EQ(failure.code(), StatusCode::kRunFailed);
  EXPECT_THAT(failure.message(), HasSubstr("out of bounds"));
  EXPECT_EQ(*engine.RunInference(std::vector<int32_t>{0}), Outputs{{5}});
}

TEST(BasicEngine, RefusesEveryTruncation) {
  const std::vector<char> whole = ReadModelFile(Model("two_inputs"))->bytes;
  ASSERT_GT(whole.size(), 100);
  // The last three bytes may be padding.
  for (size_t size = 0; size + 3 < whole.size(); ++size) {
    EXPECT_EQ(BasicEngine(Written({whole.begin(), whole.begin() + size})).status().code(), StatusCode::kBadModel);
  }
}

TEST(ModelFile, StaysInsideDamagedFiles) {
  // The last two are rewritten as they are read.
  for (const char* name : {"ssd_tf1", "reshaped_as_it_runs", "hybrid"}) {
    std::ifstream stream(Model(name), std::ios::binary);
    const std::vector<char> whole(std::istreambuf_iterator<char>(stream), {});
    std::mt19937 random(5);
    int refused = 0;
    for (int trial = 0; trial < 1000; ++trial) {
      std::vector<char> bytes = whole;
      for (int change = 0; change < 3; ++change) bytes[random() % bytes.size()] = random();
      refused += !ReadModelFile(Written(bytes)).ok();
    }
    EXPECT_THAT(refused, testing::AllOf(testing::Gt(500), testing::Lt(1000))) << name;
  }
}

TEST(BasicEngine, FindsAShapeThatTheFileGetsWrong) {
  BasicEngine engine(Model("reshaped_as_it_runs"));
  ASSERT_TRUE(engine.status().ok()) << engine.status();
  EXPECT_THAT(engine.outputs()[0].shape, ElementsAre(1, 4096, 3));
  const std::vector<float> input = Filled<float>(1, 2, 3, 4096);
  EXPECT_EQ(*engine.RunInference(input), Outputs{input});
}

TEST(BasicEngine, GivesAFiltersOneScaleToEveryChannel) {
  const std::vector<float> ones(8 * 12 * 64, 1);
  EXPECT_THAT(*BasicEngine(Model("hybrid")).RunInference(ones), ElementsAre(testing::Each(FloatNear(0.5, 0.002))));
}

TEST(BasicEngine, TenThousandRunsAreEqualAndKeepNoMemory) {
  BasicEngine engine(Model("ssd_tf1"));
  const std::vector<uint8_t> input = Filled<uint8_t>(192, 128, 32);
  const Outputs first = *engine.RunInference(input);
  ASSERT_EQ(first.size(), 4);
  const size_t before = __sanitizer_get_current_allocated_bytes();
  for (int run = 0; run < 10000; ++run) ASSERT_EQ(*engine.RunInference(input), first);
  EXPECT_LT(__sanitizer_get_current_allocated_bytes(), before + 10000);
}

TEST(BasicEngine, ClosingGivesItsMemoryBack) {
  const auto use = [] { ASSERT_TRUE(BasicEngine(Model("tally")).ResetState().ok()); };
  use();
  const size_t before = __sanitizer_get_current_allocated_bytes();
  for (int engine = 0; engine < 100; ++engine) use();
  EXPECT_LT(__sanitizer_get_current_allocated_bytes(), before + 1000);
}

TEST(BasicEngine, RunsInParallelThreadsSharedOrNot) {
  BasicEngine shared(Model("colours_uint8"));
  std::vector<std::thread> threads;
  for (const uint8_t level : {32, 64, 96, 128}) {
    threads.emplace_back([&, level] {
      BasicEngine own(Model("colours_int8"), "", 2);
      const Outputs expected = {{level / 256.f, 0, 0}};
      for (int run = 0; run < 200; ++run) {
        ASSERT_EQ(*(run % 2 ? own : shared).RunInference(Filled<uint8_t>(level, 0, 0)), expected);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(ClassificationEngine, RanksCutsAndBreaksTiesByOrder) {
  ClassificationEngine engine(Model("colours_uint8"));
  const std::vector<uint8_t> input = Filled<uint8_t>(64, 128, 64);
  EXPECT_THAT(*engine.ClassifyWithInputTensor(input, 0, 9),
              ElementsAre(FieldsAre(1, 0.5), FieldsAre(0, 0.25), FieldsAre(2, 0.25)));
  EXPECT_THAT(*engine.ClassifyWithInputTensor(input, 0, 2), ElementsAre(FieldsAre(1, 0.5), FieldsAre(0, 0.25)));
  EXPECT_THAT(*engine.ClassifyWithInputTensor(input, 0.5, 3), ElementsAre(FieldsAre(1, 0.5)));
  EXPECT_THAT(engine.ClassifyWithInputTensor(input, 0, 0).status().message(), HasSubstr("top_k"));
}

TEST(DetectionEngine, ReadsBothOrdersAndClips) {
  const auto near = [](float value) { return FloatNear(value, 1e-6); };
  for (const char* name : {"ssd_tf1", "ssd_tf2"}) {
    DetectionEngine engine(Model(name));
    EXPECT_THAT(*engine.DetectWithInputTensor(Filled<uint8_t>(128, 192, 32), 0.2, 5),
                ElementsAre(FieldsAre(FieldsAre(0, near(0.75), near(0.4), 1), 1, 0.75),
                            FieldsAre(FieldsAre(near(0.1), near(0.1), near(1), near(0.7)), 16, 0.5)));
    const auto in_the_dark = engine.DetectWithInputTensor(Filled<uint8_t>(0, 0, 0), 0, 5);
    EXPECT_TRUE(in_the_dark.ok() && in_the_dark->empty()) << "rows past the count are padding";
  }
}

TEST(Boxes, IntersectionOverUnion) {
  EXPECT_FLOAT_EQ(IntersectionOverUnion({0, 0, 1, 2}, {0, 1, 1, 3}), 1.f / 3);
  EXPECT_EQ(IntersectionOverUnion({0, 0, 1, 1}, {2, 2, 3, 3}), 0);
  EXPECT_EQ(IntersectionOverUnion({0, 0, 0, 0}, {0, 0, 0, 0}), 0);
  EXPECT_EQ(IntersectionOverUnion({1, 1, 0, 0}, {0, 0, 1, 1}), 0);
}

TEST(SegmentationEngine, GivesTheSameMapWithOrWithoutArgmax) {
  std::vector<uint8_t> input = Filled<uint8_t>(9, 50, 9, 64);
  input[3 * 10 + 2] = 200;
  std::vector<int> expected(64, 1);
  expected[10] = 2;
  for (const bool argmax : {false, true}) {
    SegmentationEngine engine(Model(argmax ? "segment_argmax" : "segment_scores"));
    EXPECT_EQ(engine.has_argmax(), argmax);
    EXPECT_THAT(*engine.SegmentWithInputTensor(input), FieldsAre(8, 8, expected));
  }
}

TEST(Engines, RefuseAModelOfAnotherKind) {
  EXPECT_THAT(ClassificationEngine(Model("segment_scores")).status().message(), HasSubstr("is no classifier"));
  EXPECT_THAT(SegmentationEngine(Model("ssd_tf1")).status().message(), HasSubstr("is no segmenter"));
  EXPECT_THAT(DetectionEngine(Model("colours_uint8")).DetectWithInputTensor(Filled<uint8_t>(0, 0, 0)).status().message(),
              HasSubstr("is no SSD"));
  EXPECT_EQ(DetectionEngine("no/such.tflite").status().code(), StatusCode::kNotFound);
}

}  // namespace
}  // namespace coral
