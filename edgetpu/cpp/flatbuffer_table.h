// Reading a FlatBuffer that may be damaged.

#ifndef EDGETPU_CPP_FLATBUFFER_TABLE_H_
#define EDGETPU_CPP_FLATBUFFER_TABLE_H_

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace coral {

// The bytes of a FlatBuffer. A read outside them gives zero, and marks them as damaged.
class CheckedBytes {
 public:
  CheckedBytes(const char* data, size_t size) : data_(data), size_(size), reads_left_(4 * size + 1024) {}

  bool damaged() const { return damaged_; }
  void Require(bool holds) { damaged_ |= !holds; }

  bool Holds(uint64_t at, uint64_t count) {
    // Offsets may share a target, so a small file could otherwise ask for endless work.
    Require(at <= size_ && count <= size_ - at && reads_left_-- > 0);
    return !damaged_;
  }

  template <typename T>
  T Read(uint64_t at) {
    T value{};
    if (Holds(at, sizeof value)) std::memcpy(&value, data_ + at, sizeof value);
    return value;
  }

  // Where the offset that is stored at `at` leads.
  uint64_t Follow(uint64_t at) { return at + Read<uint32_t>(at); }
  std::string_view Slice(uint64_t at, uint64_t count) {
    return Holds(at, count) ? std::string_view(data_ + at, count) : std::string_view();
  }

 private:
  const char* data_;
  size_t size_;
  int64_t reads_left_;
  bool damaged_ = false;
};

// A table whose fields go by their number in the schema. One that is absent has no fields.
class FlatTable {
 public:
  FlatTable(CheckedBytes& bytes, uint64_t at) : bytes_(&bytes), at_(at) {
    if (at_ == 0) return;
    vtable_ = at_ - bytes.Read<int32_t>(at_);
    const int vtable_size = bytes.Read<uint16_t>(vtable_), table_size = bytes.Read<uint16_t>(vtable_ + 2);
    bytes.Require(at_ % 4 == 0 && vtable_size >= 4);
    if (bytes.Holds(vtable_, vtable_size) && bytes.Holds(at_, table_size)) fields_ = (vtable_size - 4) / 2;
    for (int field = 0; field < fields_; ++field) bytes.Holds(Locate(field), 1);
  }

  uint64_t at() const { return at_; }
  bool Has(int field) const { return Locate(field) != 0; }

  // Where the field's entry in the vtable lies, where its value does, and where that leads if it is an offset.
  uint64_t Slot(int field) const { return vtable_ + 4 + 2 * field; }
  uint64_t Locate(int field) const {
    const int offset = field < fields_ ? bytes_->Read<uint16_t>(Slot(field)) : 0;
    return offset ? at_ + offset : 0;
  }
  uint64_t Target(int field) const { return Has(field) ? bytes_->Follow(Locate(field)) : 0; }

  template <typename T>
  T Scalar(int field) const {
    return Has(field) ? bytes_->Read<T>(Locate(field)) : T{};
  }

  FlatTable Table(int field) const { return FlatTable(*bytes_, Target(field)); }

  // The bytes of a vector whose elements have this size.
  std::string_view Vector(int field, size_t element_size) const {
    const uint64_t at = Target(field);
    return at ? bytes_->Slice(at + 4, element_size * bytes_->Read<uint32_t>(at)) : std::string_view();
  }

  std::string_view String(int field) const {
    const std::string_view text = Vector(field, 1);
    if (Has(field)) bytes_->Require(bytes_->Read<char>(Target(field) + 4 + text.size()) == 0);
    return text;
  }

  std::vector<int32_t> Integers(int field) const {
    return Elements<int32_t>(field, [&](uint64_t at) { return bytes_->Read<int32_t>(at); });
  }

  std::vector<FlatTable> Tables(int field) const {
    return Elements<FlatTable>(field, [&](uint64_t at) { return FlatTable(*bytes_, bytes_->Follow(at)); });
  }

 private:
  template <typename T, typename Reader>
  std::vector<T> Elements(int field, Reader read) const {
    std::vector<T> elements;
    const uint64_t first = Target(field) + 4, end = first + Vector(field, 4).size();
    for (uint64_t at = first; at < end && !bytes_->damaged(); at += 4) elements.push_back(read(at));
    return elements;
  }

  CheckedBytes* bytes_;
  uint64_t at_, vtable_ = 0;
  int fields_ = 0;
};

}  // namespace coral

#endif  // EDGETPU_CPP_FLATBUFFER_TABLE_H_
