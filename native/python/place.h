// A sample's place, from and to the tuple that `recfeed._io.byte_range` describes.
#pragma once

#include "python/convert.h"

namespace rf::python {

enum PlaceCode : std::int64_t {
  kWholeFile = -1,
  kInMemory = -2,
  kPayload = -3,
  kFrames = -4,
  kFailed = -5
};
constexpr std::int64_t kEntryInMemory = -1;

inline engine::Place place_of(nb::handle item) {
  using Kind = engine::Place::Kind;
  const auto fields = nb::cast<nb::tuple>(item);
  if (fields.size() != 5) throw nb::value_error("a place has five fields");
  const auto number = [&](std::size_t field, std::size_t i) {
    return nb::cast<std::uint64_t>(nb::cast<nb::tuple>(fields[field])[i]);
  };
  const auto count = [&](std::size_t field) { return nb::cast<nb::tuple>(fields[field]).size(); };
  const auto require = [&](std::size_t field, std::size_t size) {
    if (count(field) != size) throw nb::value_error("a place has a field of the wrong length");
  };
  engine::Place place;
  const bool is_span = nb::isinstance<nb::tuple>(fields[1]);
  const std::int64_t code = is_span ? 0 : nb::cast<std::int64_t>(fields[1]);
  if (code >= 0) {
    require(2, 3);
    place.kind = is_span ? Kind::span : Kind::record;
    place.offset = static_cast<std::uint64_t>(code);
    place.identity = {number(2, 0), number(2, 1), nb::cast<std::int64_t>(fields[2][2])};
  } else if (code == kWholeFile) {
    place.kind = Kind::file;
  } else if (code == kFailed) {
    require(2, 3);
    place.kind = Kind::failed;
    place.problem = {nb::cast<Status>(fields[2][0]), number(2, 1), number(2, 2)};
  } else if (code == kFrames) {
    require(2, 2);
    place.kind = Kind::frames;
    place.offset = number(2, 0);
    place.identity.size = number(2, 1);
  } else if (code == kPayload) {
    place.kind = Kind::payload;
  } else if (!fields[2].is_none()) {
    place.label = view_of(fields[2]);
  }
  if (is_span) {
    require(1, 4);
    place.offset = number(1, 0);
    place.count = number(1, 1);
    place.label_offset = number(1, 2);
    place.label_count = number(1, 3);
  }
  if (place.is_on_disk()) {
    place.path = path_of(fields[0]);
  } else {
    place.memory = view_of(fields[0]);
  }
  if (fields[3].is_none()) return place;
  if (const auto row = nb::cast<std::int64_t>(fields[4]); row == kEntryInMemory) {
    place.entry = view_of(fields[3]);
  } else {
    place.seek_path = path_of(fields[3]);
    place.seek_row = static_cast<std::uint64_t>(row);
  }
  return place;
}

// The place in memory of a sample that has been fetched.
inline nb::tuple held_place(const engine::Sample& sample) {
  if (sample.problem()) {
    return nb::make_tuple(nb::bytes("", 0), +kFailed, tuple_of(sample.problem()), nb::none(), 0);
  }
  const Bytes stored = sample.stored();
  return nb::make_tuple(
      nb::bytes(stored.data, stored.size), +(sample.is_record() ? kPayload : kInMemory),
      bytes_or_none(sample.labels()), bytes_or_none(sample.entry()), kEntryInMemory);
}

}  // namespace rf::python
