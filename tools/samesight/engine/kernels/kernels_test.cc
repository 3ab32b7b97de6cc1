// Each kernel against its definition, on tensors with no room to spare. The Python tests try far more shapes.
#include "kernels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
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
    if (GetParam() > samesight_instructions()) GTEST_SKIP() << "this processor lacks these instructions";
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

  void ExpectMaps(const Tensor& maps, const std::function<double(int64_t, int64_t, int64_t, int64_t)>& wanted) {
    for (int64_t i = 0; i < maps.shape[kImage] * maps.strides[kImage]; ++i) {
      const int64_t n = i / maps.strides[kImage], y = i / maps.strides[kY] % maps.shape[kY], x = i / maps.strides[kX] % maps.shape[kX], c = i % maps.strides[kX];
      ASSERT_NEAR(regions_[maps.region][i], wanted(n, y, x, c), 2e-4) << n << " " << y << " " << x << " " << c;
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

}  // namespace
}  // namespace samesight
