// Boxes that follow a plan's geometry.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace rf::plan {

using Side = std::int64_t;

struct Size {
  Side height, width;

  bool operator==(const Size& other) const {
    return height == other.height && width == other.width;
  }
};

// Where a geometric operation sends the pixels.
struct Move {
  enum Kind { crop, pad, resize, mirror_x, mirror_y, transpose, warp, draft } kind;
  Size size;  // of the result
  // Of a crop, the top and left. Of a pad, the left, top, right, bottom and `Padding`. Of a warp,
  // the matrix as `Plan::warp` takes it. Of a draft, the left, top, right and bottom that are added
  // to make whole blocks, which may be negative, and the side of a block that becomes one pixel.
  std::vector<double> given = {};
};

struct Box {
  double left, top, right, bottom;
  std::int64_t row = 0;  // where it stood before any was dropped

  void store(float (&xyxy)[4]) const {
    int edge = 0;
    for (const double at : {left, top, right, bottom}) xyxy[edge++] = static_cast<float>(at);
  }
};

class Boxes {
 public:
  // `from` is the size of the image before the move. A box that leaves the image is dropped.
  void follow(const Move& move, Size from);
  void follow(const std::vector<Move>& moves, Size from) {
    for (const Move& move : moves) follow(move, std::exchange(from, move.size));
  }

  template <class Test>
  void keep(Test is_kept) {
    std::size_t count = 0;
    for (const Box& box : rows) {
      if (is_kept(box)) rows[count++] = box;
    }
    rows.resize(count);
  }

  std::vector<Box> rows;
};

}  // namespace rf::plan
