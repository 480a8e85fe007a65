// Views of arrays that something else owns.
#pragma once

#include <memory>

#include "core/base.h"

namespace rf {

// Keeps memory alive, whatever holds it. The bindings make these from Python's objects.
using Owner = std::shared_ptr<const void>;

template <class Item>
struct Span {
  Item* data = nullptr;
  std::size_t size = 0;
  Owner owner = {};

  Item& operator[](std::size_t index) const { return data[index]; }
  Item* begin() const { return data; }
  Item* end() const { return data + size; }
};

// Rows of unequal length in one array. Row `i` runs from `bounds[i]` to `bounds[i + 1]`.
template <class Item>
struct Ragged {
  Span<const Item> items;
  Span<const std::int64_t> bounds;

  std::size_t rows() const { return bounds.size ? bounds.size - 1 : 0; }

  // Empty if the bounds make no sense.
  Span<const Item> row(std::size_t index) const {
    const auto start = static_cast<std::size_t>(bounds[index]);
    const auto end = static_cast<std::size_t>(bounds[index + 1]);
    if (start > end || end > items.size) return {};
    return {items.data + start, end - start};
  }
};

}  // namespace rf
