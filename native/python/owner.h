// Python's objects as the owners of memory that the core uses without the GIL.
#pragma once

#include "core/span.h"
#include "python/convert.h"

namespace rf::python {

// Keeps `object` alive. A thread without the GIL may drop the last copy: the object is then
// released by the next call of `release_dropped`.
Owner owner_of(nb::handle object);
void release_dropped();

// A contiguous array of exactly that type, of any shape.
template <class Item>
Span<Item> span_of(nb::handle array) {
  const auto view = nb::cast<nb::ndarray<Item, nb::c_contig, nb::device::cpu>>(array, false);
  return {view.data(), view.size(), owner_of(array)};
}

// From a pair of arrays, the items and the bounds of their rows, or from None.
template <class Item>
Ragged<Item> ragged_of(nb::handle pair) {
  if (pair.is_none()) return {};
  return {span_of<const Item>(pair[0]), span_of<const std::int64_t>(pair[1])};
}

// Lets a class with a method `memory()` be the base of NumPy arrays.
template <class Class>
nb::type_slots as_buffer() {
  constexpr auto kGet = +[](PyObject* self, Py_buffer* view, int flags) {
    const auto memory = nb::inst_ptr<Class>(self)->memory();
    return PyBuffer_FillInfo(view, self, memory.data, static_cast<Py_ssize_t>(memory.size), 0,
                             flags);
  };
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(kGet)}, {0, nullptr}};
  return nb::type_slots(slots);
}

}  // namespace rf::python
