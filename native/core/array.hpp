// Array is a view of the caller's memory, with its shape. Buffer is memory that a kernel owns.
#pragma once

#include <cstring>
#include <iterator>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "core/base.hpp"

namespace runner {

inline void require(bool condition, const std::string& message) {
  if (!condition) throw std::invalid_argument(message);
}

using Shape = std::vector<i64>;

inline std::string to_string(const Shape& shape) {
  std::string text;
  for (i64 size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

// A contiguous array. `owner` keeps its memory alive for as long as a kernel holds it.
template <class T>
struct Array {
  T* data = nullptr;
  Shape shape;
  std::shared_ptr<void> owner;

  // The length of an axis, where the array must have `rank` axes and not be empty.
  i64 axis(size_t index, size_t rank, const std::string& name) const {
    if (shape.size() != rank || shape[index] < 1) {
      throw std::invalid_argument(name + " must have " + std::to_string(rank) +
                                  " axes and not be empty, but has shape " + to_string(shape));
    }
    return shape[index];
  }

  const Array& expect(const Shape& wanted, const std::string& name) const {
    if (shape != wanted) {
      throw std::invalid_argument(name + " must have shape " + to_string(wanted) + ", not " +
                                  to_string(shape));
    }
    return *this;
  }
};

// An array of one of several types, for code that only passes its rows on.
template <class... Types>
using AnyArray = std::variant<Array<Types>...>;

// The data of an array that must hold `Wanted` or, where `other` is set, `Other`.
template <class Wanted, class Other>
auto* expect(const AnyArray<Wanted, Other>& any, bool other, const Shape& shape,
             const std::string& name) {
  using Data = std::conditional_t<std::is_const_v<Wanted>, const void, void>;
  require(any.index() == size_t(other), name + " has the wrong dtype");
  return std::visit([&](const auto& array) -> Data* { return array.expect(shape, name).data; },
                    any);
}

// Zeroed memory that starts on a cache line and shares its last line with nothing else.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(i64 count) {
    const size_t bytes = size_t(round_up(count * i64(sizeof(T)), i64(kLine)));
    data_.reset(static_cast<T*>(std::memset(::operator new(bytes, kLine), 0, bytes)));
  }

  T* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kLine{64};
  struct Free {
    void operator()(T* data) const { ::operator delete(data, kLine); }
  };
  std::unique_ptr<T, Free> data_;
};

}  // namespace runner
