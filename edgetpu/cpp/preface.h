#ifndef EDGETPU_CPP_PREFACE_H_
#define EDGETPU_CPP_PREFACE_H_

#include <map>
#include <utility>

#include "edgetpu/cpp/flatbuffer_table.h"

namespace coral {

// A new start for a FlatBuffer. Offsets lead only forward, so tables that refer to the old ones stand before them.
// Everything in it is 4 bytes wide, and a place is an index of such a word.
class Preface {
 public:
  static constexpr size_t kRoot = 0;

  Preface() : words_(2) { std::memcpy(&words_[1], "TFL3", 4); }

  // Each writes an object for the offset at `from`, and returns the place of its first field or element.
  size_t Table(size_t from, size_t fields) {
    const size_t vtable = words_.size();
    std::vector<uint16_t> entries = {uint16_t(4 + 2 * fields), uint16_t(4 + 4 * fields)};
    entries.resize((fields + 3) / 2 * 2);
    words_.resize(vtable + entries.size() / 2);
    std::memcpy(&words_[vtable], entries.data(), 2 * entries.size());
    const size_t first = Append(from, 4 * (words_.size() - vtable), fields);
    for (size_t field = 0; field < fields; ++field) slots_[first + field] = {4 * vtable + 4 + 2 * field, 4 + 4 * field};
    return first;
  }
  size_t Vector(size_t from, size_t length) { return Append(from, length, length); }
  // Of zeros that are 8 bytes wide.
  void WideVector(size_t from, size_t length) {
    words_.resize(words_.size() | 1);
    Append(from, length, 2 * length);
  }

  // A table has only the fields that are set.
  void Set(size_t place, uint32_t value) {
    words_[place] = value;
    if (const auto slot = slots_.find(place); slot != slots_.end()) {
      std::memcpy(reinterpret_cast<char*>(words_.data()) + slot->second.first, &slot->second.second, 2);
    }
  }
  // at: in the old file, or 0 for nothing.
  void Refer(size_t from, uint64_t at) {
    if (at) references_.emplace_back(from, at);
  }
  // A vector of old tables, with room for more, whose first place it returns.
  size_t Extended(size_t from, const std::vector<FlatTable>& tables, size_t more) {
    size_t place = Vector(from, tables.size() + more);
    for (const FlatTable& table : tables) Refer(place++, table.at());
    return place;
  }

  std::vector<char> Finish() {
    std::vector<char> bytes((4 * words_.size() / kAlignment + 1) * kAlignment);
    for (const auto& [from, at] : references_) Set(from, bytes.size() + at - 4 * from);
    std::memcpy(bytes.data(), words_.data(), 4 * words_.size());
    return bytes;
  }

 private:
  // The file's weights keep their alignment.
  static constexpr size_t kAlignment = 128;

  size_t Append(size_t from, uint32_t head, size_t length) {
    Set(from, 4 * (words_.size() - from));
    words_.push_back(head);
    words_.resize(words_.size() + length);
    return words_.size() - length;
  }

  std::vector<uint32_t> words_;
  // By a field's place: the byte at which its vtable has an entry for it, and that entry.
  std::map<size_t, std::pair<size_t, uint16_t>> slots_;
  std::vector<std::pair<size_t, uint64_t>> references_;
};

}  // namespace coral

#endif  // EDGETPU_CPP_PREFACE_H_
