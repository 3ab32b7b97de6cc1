// Greedy NMS. Each kept box looks for its victims in a tree of the boxes that are still undecided.
#include <vector>

#include "npu_ops/kernels/execution.h"
#include "npu_ops/kernels/geometry.h"

namespace npu_ops {
namespace {

constexpr int64_t kLeaf = 16;

// A k-d tree on the boxes' centres. Node n has the children 2n and 2n + 1, and a range of `entries_`.
class Undecided {
 public:
  explicit Undecided(const std::vector<Box>& boxes) {
    entries_.reserve(boxes.size());
    for (int64_t rank = 0; rank < int64_t(boxes.size()); ++rank) {
      if (boxes[rank].HasArea()) entries_.push_back({boxes[rank].Bound(), {boxes[rank].x, boxes[rank].y}, rank});
    }
    nodes_.resize(4 * CeilDiv(entries_.size() + 1, kLeaf));
    Build(1, 0, entries_.size());
  }

  // Offers each box that meets the bounds to `decides`, and drops it if that says so.
  template <typename Decides>
  int64_t Visit(const Bounds& bounds, const Decides& decides, int64_t index = 1) {
    Node& node = nodes_[index];
    if (!node.count || !node.bounds.Meets(bounds)) return node.count;
    if (!node.is_leaf) return node.count = Visit(bounds, decides, 2 * index) + Visit(bounds, decides, 2 * index + 1);
    Entry* entries = &entries_[node.start];
    for (int64_t at = node.count - 1; at >= 0; --at) {
      if (entries[at].bounds.Meets(bounds) && decides(entries[at].rank)) entries[at] = entries[--node.count];
    }
    return node.count;
  }

 private:
  struct Entry {
    Bounds bounds;
    double centre[2];
    int64_t rank;
  };

  struct Node {
    Bounds bounds;
    int64_t start, count;
    bool is_leaf;
  };

  void Build(int64_t index, int64_t start, int64_t count) {
    const auto first = entries_.begin() + start;
    Bounds bounds, centres;
    for (auto entry = first; entry != first + count; ++entry) {
      bounds.Include(entry->bounds);
      centres.Include({entry->centre[0], entry->centre[1], entry->centre[0], entry->centre[1]});
    }
    nodes_[index] = {bounds, start, count, count <= kLeaf};
    if (count <= kLeaf) return;
    const int axis = centres.bottom - centres.top > centres.right - centres.left;
    std::nth_element(first, first + count / 2, first + count,
                     [axis](const Entry& a, const Entry& b) { return a.centre[axis] < b.centre[axis]; });
    Build(2 * index, start, count / 2);
    Build(2 * index + 1, start + count / 2, count - count / 2);
  }

  std::vector<Entry> entries_;
  std::vector<Node> nodes_;
};

void Suppress(const Suppressing& job, int64_t start, int64_t count, bool* kept) {
  const auto exceeds = [&](double overlap) {
    return job.doubles ? overlap > job.threshold : float(overlap) > float(job.threshold);
  };
  // Below zero, the first box suppresses even those that it does not touch.
  const bool only_first = exceeds(0);
  for (int64_t rank = 0; rank < count; ++rank) kept[rank] = !only_first || rank == 0;
  if (only_first || !exceeds(1)) return;
  std::vector<Box> boxes(count);
  for (int64_t rank = 0; rank < count; ++rank) boxes[rank] = Box::From(job.boxes + 5 * (start + rank));
  Undecided undecided(boxes);
  for (int64_t rank = 0; rank < count; ++rank) {
    if (!kept[rank]) continue;
    undecided.Visit(boxes[rank].Bound(), [&](int64_t other) {
      if (other <= rank) return true;
      kept[other] = !exceeds(Overlap(boxes[rank], boxes[other], false));
      return !kept[other];
    });
  }
}

}  // namespace

bool npu_ops_nms(const Suppressing* job, bool* kept, Execution execution) {
  return InParallel(job->groups, execution.threads, [&](int, int64_t group) {
    const int64_t start = group ? job->group_ends[group - 1] : 0;
    Suppress(*job, start, job->group_ends[group] - start, kept + start);
  });
}

}  // namespace npu_ops
