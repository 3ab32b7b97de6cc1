// Runs under ASan and UBSan, on buffers with no room to spare. The Python tests check the values more closely.
#include "npu_ops/kernels/kernels.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "npu_ops/kernels/execution.h"

namespace npu_ops {
namespace {

// Mostly numbers from 0 to `usual`, and now and then the worst there are.
template <typename T>
std::vector<T> Hostile(size_t count, double usual, std::mt19937& chance) {
  using Limits = std::numeric_limits<T>;
  const T worst[] = {0, -1, -30, 1e9, -1e12, 1e30, Limits::max(), Limits::lowest(), Limits::denorm_min(),
                     Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()};
  std::vector<T> values(count);
  for (T& value : values) {
    value = chance() % 8 ? std::uniform_real_distribution<T>(0, usual)(chance) : worst[chance() % std::size(worst)];
  }
  return values;
}

Execution AnyExecution(std::mt19937& chance) {
  return {Instructions(chance() % (int(npu_ops_instructions()) + 1)), int64_t(1 + chance() % 3)};
}

template <typename T>
void CheckPoolingIsItsGradientsTranspose() {
  std::mt19937 chance(1);
  const auto upto = [&](int64_t most) { return int64_t(1 + chance() % most); };
  int nonzero = 0;
  for (int round = 0; round < 150; ++round) {
    const int64_t batch = upto(2), channels = upto(36), height = upto(9), width = upto(20), count = upto(12) - 1;
    std::vector<T> rois = Hostile<T>(6 * count, 12, chance);
    for (int64_t index = 0; index < count; ++index) rois[6 * index] /= 5;
    const Pooling job{sizeof(T) == 8, batch, channels, height, width, {channels * height * width, height * width, width, 1},
                      rois.data(), count, upto(5), upto(6), upto(3) - 1, round % 10 ? 1 : 1e30, round % 2 == 0, round % 3 == 0};
    std::vector<T> features(batch * channels * height * width), spread(features.size(), NAN);
    std::vector<T> grad(count * channels * job.pooled_height * job.pooled_width), pooled(grad.size(), NAN);
    for (auto* values : {&features, &grad}) {
      for (T& value : *values) value = upto(9);
    }
    ASSERT_TRUE(npu_ops_roi_align(&job, features.data(), pooled.data(), AnyExecution(chance)));
    ASSERT_TRUE(npu_ops_roi_align_backward(&job, grad.data(), spread.data(), AnyExecution(chance)));
    const double forward = std::inner_product(grad.begin(), grad.end(), pooled.begin(), 0.0);
    EXPECT_NEAR(std::inner_product(features.begin(), features.end(), spread.begin(), 0.0), forward, 1e-5 * forward + 1e-9);
    nonzero += forward > 0;
  }
  EXPECT_GT(nonzero, 50);
}

TEST(RoiAlign, IsItsGradientsTransposeOnHostileBoxes) {
  CheckPoolingIsItsGradientsTranspose<float>();
  CheckPoolingIsItsGradientsTranspose<double>();
}

TEST(Overlaps, AreFractionsOrDoubtfulOnHostileBoxes) {
  std::mt19937 chance(2);
  for (int round = 0; round < 60; ++round) {
    const bool aligned = round % 2;
    const int64_t rows = chance() % (aligned ? 600 : 70), columns = aligned ? rows : chance() % 200;
    const std::vector<double> first = Hostile<double>(5 * rows, 20, chance), second = Hostile<double>(5 * columns, 20, chance);
    std::vector<float> overlaps(aligned ? rows : rows * columns, NAN);
    const Overlapping job{first.data(), second.data(), rows, columns, aligned, round % 3 == 0, false};
    const int64_t doubtful = npu_ops_overlaps(&job, overlaps.data(), AnyExecution(chance));
    EXPECT_EQ(doubtful, std::count(overlaps.begin(), overlaps.end(), -1));
    for (float overlap : overlaps) ASSERT_TRUE(overlap == -1 || (overlap >= 0 && overlap <= 1)) << overlap;
  }
}

TEST(Nms, KeepsEachGroupsBestOnHostileBoxes) {
  std::mt19937 chance(3);
  for (int64_t count = 2; count < 700; count += 1 + count / 9) {
    const std::vector<double> boxes = Hostile<double>(5 * count, 20, chance);
    const int64_t ends[] = {1, 1, count};
    const auto kept = std::make_unique<bool[]>(count);
    const Suppressing job{boxes.data(), ends, 3, 0.1, count % 2 == 0};
    ASSERT_TRUE(npu_ops_nms(&job, kept.get(), AnyExecution(chance)));
    EXPECT_TRUE(kept[0] && kept[1]);
    EXPECT_TRUE(count < 50 || std::count(kept.get(), kept.get() + count, false) > 0);
  }
}

TEST(InParallel, RunsEachTaskOnceForCallersThatComeAndGo) {
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([] {
      for (int round = 0; round < 200; ++round) {
        std::vector<int> runs(round % 40);
        ASSERT_TRUE(InParallel(runs.size(), 1 + round / 50, [&](int, int64_t task) { ++runs[task]; }));
        ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(InParallel, SharesTasksAndReportsAHelpersLackOfMemory) {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int64_t> begun = 0;
  EXPECT_FALSE(InParallel(2, 2, [&](int, int64_t) {
    ++begun;
    samesight::WaitFor(begun, 2);
    if (std::this_thread::get_id() != caller) throw std::bad_alloc();
  }));
}

TEST(Cores, AvoidingThemLeavesAThreadFreeToUseThem) {
  cpu_set_t before, after;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  samesight::Cores cores;
  for (int turn = 0; turn <= CPU_COUNT(&before); ++turn) cores.AddOwn(), cores.Avoid();
  ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

}  // namespace
}  // namespace npu_ops
