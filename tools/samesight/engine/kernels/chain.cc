#include "chain.h"

#include <cstring>

namespace samesight {
namespace {

// What the maps between the links may take of the second-level cache.
constexpr int64_t kCachedFloats = 48 * 1024;
// The lines at a band's edge are computed twice. chains.py counts on these.
constexpr int64_t kLeastBand = 20, kMostBandsPerThread = 4;

// The input's lines under these of the output. There may be none.
Range Needed(const Operation& op, Range lines) {
  if (lines.size() <= 0) return {0, 0};
  const int64_t first = lines.first * op.stride[0] - op.padding[0], span = (lines.size() - 1) * op.stride[0] + (op.window[0] - 1) * op.dilation[0] + 1;
  return {std::clamp<int64_t>(first, 0, op.input.shape[kY]), std::clamp<int64_t>(first + span, 0, op.input.shape[kY])};
}

class Chain : public Step {
 public:
  Chain(std::vector<std::unique_ptr<Step>> links, int64_t threads) : Step(links.back()->operation()), links_(std::move(links)), height_(op_.output.shape[kY]) {
    bands_ = std::min(height_, threads * std::clamp<int64_t>(height_ / threads / kLeastBand, 1, kMostBandsPerThread));
    tasks_ = op_.output.shape[kImage] * bands_;
    while (turn_ < height_ && Windows(turn_ + 1).back() <= kCachedFloats) ++turn_;
    windows_ = Windows(turn_);
    for (const auto& link : links_) {
      const Operation& op = link->operation();
      for (const Tensor* tensor : {&op.output, &op.input, &op.other, &op.bias, &op.residual}) regions_ = std::max(regions_, tensor->region + 1);
      link_floats_ = std::max(link_floats_, RoundUp(link->scratch_floats(), kLineFloats));
    }
    scratch_floats_ = link_floats_ + windows_.back() + (regions_ * sizeof(float*) + 2 * links_.size() * sizeof(Range)) / sizeof(float);
  }

  void Run(int64_t task, Regions shared, float* scratch) const override {
    const int64_t last = links_.size() - 1, image = task / bands_;
    float** const regions = reinterpret_cast<float**>(scratch + link_floats_ + windows_.back());
    std::copy_n(shared, regions_, regions);
    // For each link, the lines that its window holds, and those of them that are still to be computed.
    Range *const held = reinterpret_cast<Range*>(regions + regions_), *const fresh = held + links_.size();
    std::fill_n(held, links_.size(), Range{0, 0});
    const Range band = Part(task % bands_, bands_, height_);
    for (int64_t line = band.first; line < band.end; line += turn_) {
      fresh[last] = {line, std::min(line + turn_, band.end)};
      for (int64_t link = last - 1; link >= 0; --link) {
        const Range needed = Needed(links_[link + 1]->operation(), fresh[link + 1]);
        fresh[link] = needed.size() > 0 ? Slide(link, image, needed, held[link], scratch + link_floats_ + windows_[link], regions) : needed;
      }
      for (int64_t link = 0; link <= last; ++link) {
        const int64_t before = image * links_[link]->operation().output.shape[kY];
        if (fresh[link].size() > 0) links_[link]->RunLines({before + fresh[link].first, before + fresh[link].end}, regions, scratch);
      }
    }
  }

 private:
  // Where each link's window starts if the last link computes this many lines in a turn, and then where they all end.
  std::vector<int64_t> Windows(int64_t lines) const {
    std::vector<int64_t> floats(links_.size()), starts{0};
    for (size_t link = links_.size() - 1; link > 0; --link) {
      const Operation& op = links_[link]->operation();
      lines = std::min(op.input.shape[kY], (lines - 1) * op.stride[0] + (op.window[0] - 1) * op.dilation[0] + 1);
      floats[link - 1] = RoundUp(lines * op.input.strides[kY], kLineFloats);
    }
    for (size_t link = 0; link + 1 < links_.size(); ++link) starts.push_back(starts.back() + floats[link]);
    return starts;
  }

  // Moves a link's window to these lines, and returns those that it lacks. Its region becomes the address at which
  // the whole map would start, so that the kernels need not know.
  Range Slide(int64_t link, int64_t image, Range needed, Range& held, float* window, float** regions) const {
    const Tensor& map = links_[link]->operation().output;
    const int64_t line_floats = map.strides[kY], kept = std::clamp<int64_t>(held.end - needed.first, 0, needed.size());
    if (kept) std::memmove(window, window + (needed.first - held.first) * line_floats, kept * line_floats * sizeof(float));
    held = needed;
    const int64_t before = image * map.strides[kImage] + needed.first * line_floats;
    regions[map.region] = reinterpret_cast<float*>(reinterpret_cast<uintptr_t>(window) - before * sizeof(float));
    return {needed.first + kept, needed.end};
  }

  const std::vector<std::unique_ptr<Step>> links_;
  const int64_t height_;
  int64_t bands_, turn_ = 1, regions_ = 0, link_floats_ = 0;
  std::vector<int64_t> windows_;
};

}  // namespace

std::unique_ptr<Step> NewChain(std::vector<std::unique_ptr<Step>> links, int64_t threads) { return std::make_unique<Chain>(std::move(links), threads); }

}  // namespace samesight
