// The order in which a scan gives a block's coefficients.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/jpeg/arithmetic.h"

namespace rf::jpeg {

// Where a block keeps each coefficient, in the order of the scan: along the anti-diagonals.
constexpr std::array<std::uint8_t, 64> kPlaces = [] {
  std::array<std::uint8_t, 64> places{};
  int k = 0;
  for (int diagonal = 0; diagonal < 15; diagonal++) {
    for (int i = 0; i <= diagonal; i++) {
      const int row = diagonal % 2 ? i : diagonal - i, column = diagonal - row;
      if (row < 8 && column < 8) {
        places[k++] = static_cast<std::uint8_t>(coefficient_place(row, column));
      }
    }
  }
  return places;
}();

}  // namespace rf::jpeg
