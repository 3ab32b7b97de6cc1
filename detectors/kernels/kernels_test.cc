// Runs under ASan and UBSan, on buffers with no room to spare. The Python tests check many more values.
#include "detectors/kernels/kernels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

namespace detectors {
namespace {

std::vector<Instructions> Runnable() {
  std::vector<Instructions> all;
  for (Instructions each : {Instructions::kPortable, Instructions::kAvx2, Instructions::kAvx512}) {
    if (each <= detectors_instructions()) all.push_back(each);
  }
  return all;
}

// Small whole numbers, which every type and method holds exactly.
std::vector<float> Wholes(std::mt19937& random, int64_t count, int least) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(std::uniform_int_distribution(least, 3)(random));
  return values;
}

std::vector<uint16_t> AsBfloat16(const std::vector<float>& values) {
  std::vector<uint16_t> halves(values.size());
  for (size_t i = 0; i < values.size(); ++i) std::memcpy(&halves[i], reinterpret_cast<const char*>(&values[i]) + 2, 2);
  return halves;
}

int64_t InputChannels(const Filter& f) { return f.method == Method::kGrouped ? f.outputs : f.channels; }

float Expected(const Convolution& c, const std::vector<float>& input, const std::vector<float>& weights, int64_t image, int64_t y, int64_t x, int64_t output) {
  const Filter& f = c.filter;
  const int64_t first = f.method == Method::kGrouped ? output / f.channels * f.channels : 0;
  float sum = c.bias[output];
  for (int64_t tap = 0; tap < f.size * f.size; ++tap) {
    const int64_t row = y * f.stride - f.padding + tap / f.size, column = x * f.stride - f.padding + tap % f.size;
    if (row < 0 || row >= c.height || column < 0 || column >= c.width) continue;
    for (int64_t channel = 0; channel < f.channels; ++channel) {
      sum += input[((image * c.height + row) * c.width + column) * InputChannels(f) + first + channel] * weights[(output * f.size * f.size + tap) * f.channels + channel];
    }
  }
  return sum;
}

// sparse: in a shape and with enough zeros for AVX2 to pass over them.
void CheckConvolution(std::mt19937& random, Method method, Instructions instructions, bool sparse = false) {
  const auto pick = [&](int64_t least, int64_t most) { return std::uniform_int_distribution(least, most)(random); };
  const bool grouped = method == Method::kGrouped, winograd = grouped || method == Method::kWinograd;
  const int64_t size = winograd ? 3 : 2 * pick(0, 3) + 1;
  const Filter f = grouped  ? Filter{method, 64 * pick(1, 2), 16 << pick(0, 2), 3, pick(1, 2), 1}
                   : sparse ? Filter{method, 64 * pick(1, 2), 8 * pick(1, 3), size, pick(1, 2), size / 2}
                            : Filter{method, pick(1, 70), winograd ? 16 * pick(1, 3) : pick(1, 45), size, winograd ? 1 : pick(1, 2), size / 2};
  Convolution c = {};
  c.filter = f;
  c.batch = pick(0, 2), c.height = pick(1, 9), c.width = pick(1, 9);
  const int64_t height = (c.height - 1) / f.stride + 1, width = (c.width - 1) / f.stride + 1, depth = size * size * f.channels;
  auto input = Wholes(random, c.batch * c.height * c.width * InputChannels(f), sparse ? -6 : 0);
  for (float& value : input) value = std::max(value, 0.f);
  const auto weights = Wholes(random, f.outputs * depth, -3);
  const auto bias = Wholes(random, f.outputs, -3), residual = Wholes(random, c.batch * height * width * f.outputs, -3);
  const auto halves = AsBfloat16(input);
  const std::vector<float> gain(depth, 1), scale(f.outputs, 1), totals(f.outputs, 0);
  std::vector<float> packed(detectors_packed_bytes(&f) / 4), output(residual.size(), NAN);
  detectors_pack(&f, weights.data(), packed.data(), 2);
  c.input_type = !sparse && pick(0, 1) ? Type::kBfloat16 : Type::kFloat32;
  c.input = c.input_type == Type::kFloat32 ? static_cast<const void*>(input.data()) : halves.data();
  c.weights = packed.data(), c.bias = bias.data(), c.residual = residual.data(), c.output = output.data();
  if (method == Method::kBytes) c.gain = gain.data(), c.scale = scale.data(), c.totals = totals.data();
  // Each input is off by half a level at most.
  const auto largest = [](const std::vector<float>& values) { return values.empty() ? 0 : *std::max_element(values.begin(), values.end()); };
  const double rounding = c.gain ? 1e-3 + depth * std::max(largest(weights), 3.f) * largest(input) / 510 : 0;
  ASSERT_TRUE(detectors_convolve(&c, instructions, pick(1, 5)));
  for (int64_t i = 0; i < static_cast<int64_t>(output.size()); ++i) {
    const int64_t pixel = i / f.outputs;
    const float expected = Expected(c, input, weights, pixel / width / height, pixel / width % height, pixel % width, i % f.outputs);
    ASSERT_NEAR(output[i], expected + residual[i], winograd ? 0.01 : rounding) << "method " << static_cast<int>(method);
  }
}

TEST(Convolve, AgreesWithTheDefinitionOnEveryTarget) {
  std::mt19937 random(0);
  for (int round = 0; round < 25; ++round) {
    for (Instructions instructions : Runnable()) {
      CheckConvolution(random, Method::kFloat, instructions);
      CheckConvolution(random, Method::kWinograd, instructions);
      if (round % 3 == 0) CheckConvolution(random, Method::kGrouped, instructions);
      if (round % 3 == 1 && instructions == Instructions::kAvx2) CheckConvolution(random, Method::kFloat, instructions, true);
    }
    const Instructions best = detectors_instructions();
    if (best >= Instructions::kAvx512Vnni) CheckConvolution(random, Method::kBytes, best);
    if (best >= Instructions::kAvx512Bf16) CheckConvolution(random, Method::kBfloat16, best);
  }
}

TEST(GroupNorm, GivesEachImageAMeanOfZeroAndAVarianceOfOne) {
  std::mt19937 random(0);
  constexpr int64_t kBatch = 2, kHeight = 14, kWidth = 10, kChannels = 32, kValues = kHeight * kWidth * kChannels;
  const auto input = Wholes(random, kBatch * kValues, -3);
  const std::vector<float> weight(kChannels, 1), bias(kChannels, 2), coarse(input.size() / 4, -2);
  for (Instructions instructions : Runnable()) {
    std::vector<float> output(input.size(), NAN);
    const Normalisation job = {kBatch, kHeight, kWidth, kChannels, 8, 1e-5, Type::kFloat32, input.data(), weight.data(), bias.data(), coarse.data(), 1, 0, output.data()};
    ASSERT_TRUE(detectors_group_norm(&job, instructions, 2));
    for (auto image = output.begin(); image != output.end(); image += kValues) {
      EXPECT_NEAR(std::accumulate(image, image + kValues, 0.0) / kValues, 0, 1e-5);
      EXPECT_NEAR(std::inner_product(image, image + kValues, image, 0.0) / kValues, 1, 1e-4);
    }
  }
}

TEST(Peaks, WildMapsGiveAPixelOfTheBox) {
  const std::vector<int64_t> sides = {1, 1, 2, 40, 33, 1};
  for (float wild : {NAN, INFINITY, -INFINITY, 3e38f, 0.f}) {
    std::vector<float> maps(3 * 2 * 3 * 3, 1), peaks(3 * 2 * 3, NAN);
    for (size_t i = 0; i < maps.size(); i += 4) maps[i] = wild;
    ASSERT_TRUE(detectors_find_peaks(maps.data(), sides.data(), 3, 2, 3, peaks.data(), 2));
    for (int map = 0; map < 6; ++map) {
      for (int axis = 0; axis < 2; ++axis) EXPECT_TRUE(peaks[3 * map + axis] >= 0 && peaks[3 * map + axis] < sides[map / 2 * 2 + axis]);
    }
  }
}

// Every box whose corners are among these.
std::vector<float> WildBoxes() {
  const float corners[] = {NAN, -INFINITY, INFINITY, -3e38f, 3e38f, 9e5f, -7, 0, 1e-30f, 4.5f, 30};
  std::vector<float> boxes;
  for (float x0 : corners) {
    for (float x1 : corners) {
      boxes.insert(boxes.end(), {x0, 1, x1, 8, 1, x0, 8, x1});
      if (x0 != 9e5f && x1 != 9e5f) boxes.insert(boxes.end(), {x0, x0, x1, x1});
    }
  }
  return boxes;
}

TEST(RoiAlign, WildBoxesGiveMeansOfTheFeaturesOrZero) {
  const auto boxes = WildBoxes();
  const int64_t rois = boxes.size() / 4;
  const std::vector<float> ones(5 * 7 * 3, 1);
  const Level level = {ones.data(), 5, 7, 0.25};
  std::vector<int64_t> places(2 * rois, 0);
  places[0] = -1, places[3] = 1, places[4] = 1, places[7] = INT64_MIN;
  for (Instructions instructions : Runnable()) {
    for (int64_t options = 0; options < 4; ++options) {
      std::vector<float> output(rois * 2 * 2 * 3, NAN);
      const Pooling pooling = {&level, 1, 1, 3, rois, 2, options & 2, options & 1, Type::kFloat32, boxes.data(), places.data(), output.data()};
      ASSERT_TRUE(detectors_roi_align(&pooling, instructions, 2));
      for (float value : output) ASSERT_TRUE(value >= 0 && value < 1.001) << value;
    }
  }
}

TEST(Nms, WildBoxesAndScoresKeepTheirScoreOrNone) {
  const auto boxes = WildBoxes();
  const int64_t count = boxes.size() / 4;
  const std::vector<float> scores(boxes.begin(), boxes.begin() + count);
  std::vector<float> kept(count, NAN);
  ASSERT_TRUE(detectors_nms(boxes.data(), scores.data(), 1, count, 0.5, count, kept.data(), 2));
  for (int64_t row = 0; row < count; ++row) EXPECT_TRUE(kept[row] == -INFINITY || kept[row] == scores[row]);
}

TEST(Paste, WildBoxesGiveRunsThatCoverTheImage) {
  const auto boxes = WildBoxes();
  const std::vector<float> mask = {1, 0, NAN, 0.6f, 1, 0, 1, 1, 0.5f};
  for (size_t first = 0; first < boxes.size(); first += 4) {
    std::vector<int64_t> runs(detectors_paste_runs(mask.data(), 3, &boxes[first], 11, 13, nullptr, 0));
    ASSERT_EQ(detectors_paste_runs(mask.data(), 3, &boxes[first], 11, 13, runs.data(), runs.size()), static_cast<int64_t>(runs.size()));
    EXPECT_EQ(std::accumulate(runs.begin(), runs.end(), int64_t{0}), 11 * 13);
    for (size_t i = 1; i < runs.size(); ++i) EXPECT_GT(runs[i], 0);
  }
}

}  // namespace
}  // namespace detectors
