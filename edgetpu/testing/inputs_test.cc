#include <filesystem>
#include <fstream>
#include <set>

#include "absl/flags/flag.h"
#include "edgetpu/testing/test_utils.h"
#include "gmock/gmock.h"
#include "gtest/gtest-spi.h"

namespace coral {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

std::vector<uint8_t> Bytes(const std::string& name) {
  std::ifstream file(TestDataPath(name), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST(TestData, ComesFromTheFlagsFolder) {
  EXPECT_EQ(TestDataPath("cat.bmp"), "edgetpu/fixtures/data/cat.bmp");
  EXPECT_EQ(TestDataPath("/elsewhere/cat.bmp"), "/elsewhere/cat.bmp");
  EXPECT_THAT(GetAllModels(), testing::AllOf(Contains("ssd_tf1.tflite"), Not(Contains("cat.bmp"))));
  const std::string folder = absl::GetFlag(FLAGS_test_data_dir);
  absl::SetFlag(&FLAGS_test_data_dir, "nowhere");
  EXPECT_NONFATAL_FAILURE(GetAllModels(), "Set --test_data_dir");
  absl::SetFlag(&FLAGS_test_data_dir, folder);
}

TEST(GetRandomInput, IsFixedByItsSeed) {
  // The top bytes of the first numbers of the standard's Mersenne Twister.
  EXPECT_THAT(GetRandomInput(3), ElementsAre(106, 255, 184));
  EXPECT_EQ(GetRandomInput({1, 4, 5, 3}), GetRandomInput(60));
  EXPECT_NE(GetRandomInput(60, 2), GetRandomInput(60));
  EXPECT_NONFATAL_FAILURE(GetRandomInput(std::vector<int>{3, -1}), "no input has the shape");
}

TEST(GenerateRandomFilePath, MakesNewPrivateFiles) {
  std::set<std::string> paths;
  for (int file = 0; file < 50; ++file) paths.insert(GenerateRandomFilePath("my model", ".tflite"));
  EXPECT_EQ(paths.size(), 50);
  EXPECT_THAT(*paths.begin(), testing::MatchesRegex(".*/my model.{6}\\.tflite"));
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(*paths.begin()).permissions(), perms::owner_read | perms::owner_write);
  EXPECT_NONFATAL_FAILURE(GenerateRandomFilePath("../up", ""), "Leave out the '/'");
}

TEST(GetInputFromImage, ResizesAsTfliteDoesToAnyShape) {
  for (const char* name : {"ramp.bmp", "ramp.png"}) {
    EXPECT_EQ(GetInputFromImage(TestDataPath(name), {5, 11, 3}), Bytes("ramp_5x11.raw")) << name;
  }
}

TEST(GetInputFromImage, TakesGrayAsThePlainMean) {
  EXPECT_THAT(GetInputFromImage(TestDataPath("orange.png"), {1, 2, 1}), ElementsAre(117, 117));
}

TEST(GetInputFromImage, TurnsAJpegUpright) {
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const std::string path = TestDataPath("turned_" + std::to_string(orientation) + ".jpg");
    EXPECT_THAT(GetInputFromImage(path, {2, 3, 1}), ElementsAre(0, 50, 100, 150, 200, 250)) << path;
  }
}

TEST(GetInputFromImage, FailsTheTestOnBadInput) {
  EXPECT_NONFATAL_FAILURE(GetInputFromImage("no/such.bmp", {2, 2, 3}), "no/such.bmp");
  EXPECT_NONFATAL_FAILURE(GetInputFromImage(TestDataPath("tally.tflite"), {2, 2, 3}), "not a whole BMP");
  EXPECT_NONFATAL_FAILURE(GetInputFromImage(TestDataPath("cat.bmp"), {2, 2, 2}), "1 or 3 channels");
  EXPECT_NONFATAL_FAILURE(GetInputFromImage(TestDataPath("cat.bmp"), {0, 2, 3}), "cannot resize");
}

TEST(ReadImage, RefusesTruncatedFiles) {
  const std::string path = GenerateRandomFilePath("cut", "");
  for (const char* name : {"cat.bmp", "ramp.png", "turned_6.jpg"}) {
    const std::vector<uint8_t> whole = Bytes(name);
    for (size_t size = 0; size < whole.size(); ++size) {
      std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(whole.data()), size);
      EXPECT_FALSE(ReadImage(path, 3).ok()) << name << " at " << size << " of " << whole.size();
    }
  }
}

}  // namespace
}  // namespace coral
