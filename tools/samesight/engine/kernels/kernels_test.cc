// Each kernel against its definition, on tensors with no room to spare. The Python tests try far more shapes.
#include "kernels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <functional>
#include <limits>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

namespace samesight {
namespace {

using Shape = std::vector<int64_t>;
constexpr Tensor kNone{-1, 0, {}, {}};

class KernelsTest : public testing::TestWithParam<Instructions> {
 protected:
  void SetUp() override {
    if (GetParam() > BestInstructions()) GTEST_SKIP() << "this processor lacks these instructions";
  }

  Tensor Random(Shape shape) {
    shape.insert(shape.begin(), kRank - shape.size(), 1);
    Tensor tensor{int64_t(regions_.size()), 0, {}, {}};
    int64_t size = 1;
    for (int axis = kRank - 1; axis >= 0; size *= shape[axis--]) tensor.shape[axis] = shape[axis], tensor.strides[axis] = size;
    std::vector<float>& values = memory_.emplace_back(size);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    regions_.push_back(values.data());
    return tensor;
  }

  float& At(const Tensor& tensor, const Shape& index) {
    return regions_[tensor.region][std::inner_product(index.rbegin(), index.rend(), std::rbegin(tensor.strides), int64_t{0})];
  }

  static Operation Of(Kind kind, Tensor output, Tensor input, Tensor other = kNone) {
    return {kind, output, input, other, kNone, kNone, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {}, {-INFINITY, INFINITY}, 0, 1, false, false};
  }

  // A 3x3 convolution with a padding of 1.
  Operation Convolution(Kind kind, Tensor input, int64_t outputs, int64_t stride) {
    const int64_t lanes = samesight_lanes(GetParam()), channels = input.shape[kChannel];
    const int64_t panel = kind == Kind::kDepthwise ? lanes : std::min(samesight_widest_panel(GetParam()), (outputs + lanes - 1) / lanes * lanes);
    const int64_t panels = (outputs + panel - 1) / panel, depth = kind == Kind::kDepthwise ? 9 : kind == Kind::kDirect ? 9 * channels : Planes(kind) * channels;
    const Tensor output = Random({input.shape[kImage], (input.shape[kY] - 1) / stride + 1, (input.shape[kX] - 1) / stride + 1, outputs});
    Operation op = Of(kind, output, input, Random({panels, depth, panel}));
    op.bias = Random({panels * panel});
    for (int axis : {0, 1}) op.window[axis] = 3, op.stride[axis] = stride, op.padding[axis] = 1;
    return op;
  }

  static int64_t Planes(Kind kind) { return kind == Kind::kWinograd2 ? 16 : 36; }

  void Run(const std::vector<Operation>& operations) {
    Program* program = samesight_program(operations.data(), operations.size(), GetParam(), 3);
    Team* team = samesight_team(3);
    ASSERT_TRUE(samesight_run(program, team, regions_.data(), nullptr));
    samesight_free_team(team);
    samesight_free_program(program);
  }

  void ExpectMaps(const Tensor& maps, const std::function<double(int64_t, int64_t, int64_t, int64_t)>& wanted, double tolerance = 2e-4) {
    for (int64_t i = 0; i < maps.shape[kImage] * maps.strides[kImage]; ++i) {
      const int64_t n = i / maps.strides[kImage], y = i / maps.strides[kY] % maps.shape[kY], x = i / maps.strides[kX] % maps.shape[kX], c = i % maps.strides[kX];
      ASSERT_NEAR(regions_[maps.region][i], wanted(n, y, x, c), tolerance) << n << " " << y << " " << x << " " << c;
    }
  }

  double Sum(const Operation& op, int64_t n, int64_t y, int64_t x, int64_t output) {
    const int64_t panel = op.other.shape[kChannel], channels = op.kind == Kind::kDepthwise ? 1 : op.input.shape[kChannel];
    double sum = At(op.bias, {output});
    for (int64_t k = 0; k < 9 * channels; ++k) {
      const int64_t line = y * op.stride[0] - 1 + k / channels / 3, column = x * op.stride[1] - 1 + k / channels % 3;
      if (line < 0 || column < 0 || line >= op.input.shape[kY] || column >= op.input.shape[kX]) continue;
      sum += At(op.input, {n, line, column, op.kind == Kind::kDepthwise ? output : k % channels}) * At(op.other, {output / panel, k, output % panel});
    }
    return sum;
  }

  std::mt19937 random_{0};
  std::deque<std::vector<float>> memory_;
  std::vector<float*> regions_;
};

TEST_P(KernelsTest, Convolutions) {
  for (int trial = 0; trial < 16; ++trial) {
    const auto up_to = [&](int64_t most) { return 1 + int64_t(random_() % most); };
    const int64_t channels = up_to(trial % 4 ? 21 : 4), outputs = trial % 8 > 3 ? 16 : up_to(40);
    const Tensor input = Random({up_to(2), up_to(5), up_to(31), channels});
    Operation op = trial % 2 ? Convolution(Kind::kDepthwise, input, channels, up_to(2)) : Convolution(Kind::kDirect, input, outputs, up_to(2));
    const bool swishes = trial % 3 == 0;
    op.residual = Random(Shape(op.output.shape, op.output.shape + kRank));
    op.activation = {swishes ? Function::kSwish : Function::kIdentity, 1, 0}, op.bounds[1] = 2;
    Run({op});
    ExpectMaps(op.output, [&](int64_t n, int64_t y, int64_t x, int64_t c) {
      const double sum = Sum(op, n, y, x, c);
      return std::min(2.0, (swishes ? sum / (1 + std::exp(-sum)) : sum) + At(op.residual, {n, y, x, c}));
    });
  }
}

TEST_P(KernelsTest, PassingOverZeros) {
  Operation op = Convolution(Kind::kDirect, Random({1, 9, 11, 37}), 192, 2);
  for (float& value : memory_[op.input.region]) value = std::max(value - 0.2f, 0.f);
  op.follows_relu = true;
  Run({op});
  ExpectMaps(op.output, [&](int64_t n, int64_t y, int64_t x, int64_t c) { return Sum(op, n, y, x, c); });
}

TEST_P(KernelsTest, WinogradsMethod) {
  for (const Kind kind : {Kind::kWinograd2, Kind::kWinograd4}) {
    const std::vector<double> points = kind == Kind::kWinograd2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, 0.625, -0.625, 1.5, -1.5};
    const int64_t side = points.size() + 1, channels = 7, outputs = 19;
    const auto factor = [&](int64_t row, int64_t tap) {
      if (row == side - 1) return double(tap == 2);
      double value = std::pow(points[row], tap);
      for (const double other : points) value /= other == points[row] ? 1 : points[row] - other;
      return value;
    };
    const Operation direct = Convolution(Kind::kDirect, Random({2, 9, 14, channels}), outputs, 1);
    Operation op = Convolution(kind, direct.input, outputs, 1);
    op.bias = direct.bias;
    const int64_t panel = op.other.shape[kChannel];
    for (int64_t i = 0; i < outputs * channels * Planes(kind); ++i) {
      const int64_t output = i % outputs, channel = i / outputs % channels, plane = i / outputs / channels;
      double sum = 0;
      for (int tap = 0; tap < 9; ++tap) sum += factor(plane / side, tap / 3) * factor(plane % side, tap % 3) * At(direct.other, {output / panel, tap * channels + channel, output % panel});
      At(op.other, {output / panel, plane * channels + channel, output % panel}) = sum;
    }
    Run({op});
    ExpectMaps(op.output, [&](int64_t n, int64_t y, int64_t x, int64_t c) { return Sum(direct, n, y, x, c); });
  }
}

TEST_P(KernelsTest, Attention) {
  const int64_t keys = 101, depth = 5;
  Operation op = Of(Kind::kAttention, Random({2, 19, 7}), Random({2, 19, depth}), Random({2, keys, depth}));
  op.bias = Random({2, keys, 7}), op.factor = 3;
  Run({op});
  ExpectMaps(op.output, [&](int64_t, int64_t head, int64_t query, int64_t output) {
    double sum = 0, total = 0;
    for (int64_t key = 0; key < keys; ++key) {
      double score = 0;
      for (int64_t i = 0; i < depth; ++i) score += At(op.input, {head, query, i}) * At(op.other, {head, key, i});
      total += std::exp(3 * score), sum += std::exp(3 * score) * At(op.bias, {head, key, output});
    }
    return sum / total;
  });
}

TEST_P(KernelsTest, AChainGivesWhatItsLinksGiveApart) {
  Operation first = Convolution(Kind::kDirect, Random({2, 41, 300, 3}), 20, 1), second = Convolution(Kind::kDepthwise, first.output, 20, 2);
  Run({first, second});
  const std::vector<float> apart = std::exchange(memory_[second.output.region], std::vector<float>(memory_[second.output.region].size()));
  regions_[first.output.region] = nullptr, regions_[second.output.region] = memory_[second.output.region].data();
  first.feeds_next = true;
  Run({first, second});
  EXPECT_EQ(memory_[second.output.region], apart);
}

TEST_P(KernelsTest, PoolingAndResizing) {
  const Tensor input = Random({1, 4, 6, 37}), coordinates = Random({2});
  Operation pool = Of(Kind::kMaximumPool, Random({1, 4, 3, 37}), input);
  pool.window[1] = pool.stride[1] = 2;
  At(coordinates, {0}) = 3, At(coordinates, {1}) = 4.25;
  const Operation resize = Of(Kind::kBilinear, Random({1, 1, 1, 37}), input, coordinates);
  Run({pool, resize});
  ExpectMaps(pool.output, [&](int64_t, int64_t y, int64_t x, int64_t c) { return std::max(At(input, {y, 2 * x, c}), At(input, {y, 2 * x + 1, c})); });
  ExpectMaps(resize.output, [&](int64_t, int64_t, int64_t, int64_t c) { return 0.75 * At(input, {3, 4, c}) + 0.25 * At(input, {3, 5, c}); });
}

TEST_P(KernelsTest, SoftmaxOfATransposedSum) {
  Tensor columns = Random({21, 35});
  std::swap(columns.shape[kX], columns.shape[kChannel]), std::swap(columns.strides[kX], columns.strides[kChannel]);
  const Operation add = Of(Kind::kAdd, Random({35, 21}), columns, Random({35, 21})), softmax = Of(Kind::kSoftmax, Random({35, 21}), add.output);
  Run({add, softmax});
  ExpectMaps(softmax.output, [&](int64_t, int64_t, int64_t row, int64_t column) {
    double sum = 0;
    for (int64_t i = 0; i < 21; ++i) sum += std::exp(At(columns, {row, i}) + At(add.other, {row, i}));
    return std::exp(At(columns, {row, column}) + At(add.other, {row, column})) / sum;
  });
}

INSTANTIATE_TEST_SUITE_P(Targets, KernelsTest, testing::Values(Instructions::kPortable, Instructions::kAvx2, Instructions::kAvx512));

class PairsTest : public KernelsTest {
 protected:
  // Eight bits of the significand, with a tie going to the even one.
  static float AsBf16(float value) {
    int exponent;
    const float significand = std::frexp(value, &exponent);
    return std::ldexp(std::nearbyint(significand * 256) / 256, exponent);
  }

  static uint32_t BitsOf(float value) {
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
  }

  void Round(const Tensor& tensor) {
    for (float& value : memory_[tensor.region]) value = AsBf16(value);
  }

  Operation ToPairs(const Tensor& tensor) {
    Shape shape(tensor.shape, tensor.shape + kRank);
    shape.back() = (shape.back() + 1) / 2;
    Operation op = Of(Kind::kToPairs, Random(shape), tensor);
    op.in_pairs = true;
    return op;
  }

  // The operations that compute a convolution in pairs. Its weights are rounded.
  std::vector<Operation> InPairs(const Operation& exact) {
    const int64_t channels = exact.input.shape[kChannel], words = (channels + 1) / 2, panels = exact.other.shape[kY], panel = exact.other.shape[kChannel];
    const Operation rounding = ToPairs(exact.input);
    Operation op = exact;
    op.input = rounding.output, op.other = Random({panels, 9 * words, panel}), op.in_pairs = true;
    Round(exact.other);
    for (int64_t i = 0; i < panels * 9 * words * panel; ++i) {
      const int64_t channel = i / panel % words * 2, tap = i / panel / words % 9;
      const auto half = [&](int64_t at) { return at < channels ? BitsOf(At(exact.other, {i / panel / words / 9, tap * channels + at, i % panel})) : 0; };
      const uint32_t pair = half(channel) >> 16 | half(channel + 1);
      std::memcpy(regions_[op.other.region] + i, &pair, sizeof pair);
    }
    return {rounding, op};
  }
};

TEST_P(PairsTest, Rounding) {
  const std::vector<float> given{1 + 0x1p-8f, 1 + 0x3p-8f, -0x1p-127f, NAN, std::numeric_limits<float>::max(), -INFINITY, 2};
  const Operation op = ToPairs(Random({7}));
  std::copy(given.begin(), given.end(), regions_[op.input.region]);
  Run({op});
  std::vector<uint32_t> pairs;
  for (const float pair : memory_[op.output.region]) pairs.push_back(BitsOf(pair));
  EXPECT_EQ(pairs, (std::vector<uint32_t>{0x3f823f80, 0x7fc08000, 0xff807f80, 0x00004000}));
}

TEST_P(PairsTest, Convolutions) {
  for (const int64_t channels : {5, 8, 15, 16, 17, 32, 33, 48, 63, 70}) {
    const bool is_sparse = channels > 48, swishes = channels % 3 == 0;
    const int64_t outputs = is_sparse ? 64 + channels % 2 * 64 : 1 + random_() % 70;
    Operation op = Convolution(Kind::kDirect, Random({is_sparse ? 1 : 1 + channels % 2, 3, 9 + int64_t(random_() % 6), channels}), outputs, is_sparse ? 1 : 1 + random_() % 2);
    for (float& value : memory_[op.input.region]) value = is_sparse ? std::max(value - 0.6f, 0.f) : value;
    op.residual = Random(Shape(op.output.shape, op.output.shape + kRank));
    op.activation = {swishes ? Function::kSwish : Function::kIdentity, 1, 0}, op.bounds[1] = 2, op.follows_relu = is_sparse;
    std::vector<Operation> operations = InPairs(op);
    operations[0].feeds_next = channels % 5 == 0;
    Run(operations);
    Round(op.input);
    ExpectMaps(op.output, [&](int64_t n, int64_t y, int64_t x, int64_t c) {
      const double sum = Sum(op, n, y, x, c);
      return std::min(2.0, (swishes ? sum / (1 + std::exp(-sum)) : sum) + At(op.residual, {n, y, x, c}));
    });
  }
}

TEST_P(PairsTest, Attention) {
  for (const auto& [keys, depth] : {std::pair{99, 5}, std::pair{200, 32}}) {
    const Tensor values = Random({2, 7, keys});
    Operation exact = Of(Kind::kAttention, Random({2, 70, 7}), Random({2, 70, depth}), Random({2, keys, depth}));
    exact.bias = Random({2, keys, 7}), exact.factor = 2;
    for (int64_t i = 0; i < 2 * keys * 7; ++i) At(exact.bias, {i / 7 / keys, i / 7 % keys, i % 7}) = At(values, {i / 7 / keys, i % 7, i / 7 % keys});
    const Operation first = ToPairs(exact.other), second = ToPairs(values);
    Operation op = exact;
    op.output = Random({2, 70, 7}), op.other = first.output, op.bias = second.output, op.in_pairs = true;
    Run({exact, first, second, op});
    ExpectMaps(op.output, [&](int64_t, int64_t head, int64_t query, int64_t output) { return At(exact.output, {head, query, output}); }, 0.02);
  }
}

INSTANTIATE_TEST_SUITE_P(Bf16, PairsTest, testing::Values(Instructions::kAvx512Bf16));

}  // namespace
}  // namespace samesight
