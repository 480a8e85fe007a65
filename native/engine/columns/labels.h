// From the numbers that MXNet's files store with an image to its target.
#pragma once

#include "engine/columns/column.h"

namespace rf::engine {

// `recfeed._sources.recordio.labels.Labels` decides these.
struct LabelRule {
  enum class Kind { class_number, real, vector, boxes };

  Kind kind = Kind::class_number;
  std::size_t width = 0;          // of every vector, or 0 for any
  std::int64_t class_count = -1;  // -1 if the classes have no names
  bool takes_first = false;       // as in a face set, a vector stands for its first number
  bool has_fractions = true;      // boxes are fractions of the image
  bool repairs_are_known = false;
  // For each stored class the one to give, or -1. Empty if the numbers stay.
  std::vector<std::int64_t> renumbering;
  std::int64_t first_class = 0;  // is added to each class, where face sets are opened together
};

// Gives an int64, a float64, float32 values or objects. `listed` has the labels of a .lst, and no
// rows for those of a .rec, which come with each image.
ColumnPointer label_column(std::size_t size, LabelRule rule, Ragged<double> listed);

}  // namespace rf::engine
