#include "python/owner.h"

#include "engine/engine.h"

namespace rf::python {
namespace {

struct Dropped {
  PyObject* object;
  Dropped* next;
};

std::atomic<Dropped*> dropped{nullptr};

void release(Dropped* node) {
  PyObject* const object = node->object;
  delete node;
  Py_DECREF(object);
}

}  // namespace

Owner owner_of(nb::handle object) {
  auto* const node = new Dropped{object.ptr(), nullptr};
  object.inc_ref();
  return std::shared_ptr<Dropped>(node, [](Dropped* own) {
    if (!engine::is_engine_thread() && !WithoutGil::is_active()) return release(own);
    own->next = dropped.load();
    while (!dropped.compare_exchange_weak(own->next, own)) continue;
  });
}

void release_dropped() {
  for (Dropped* node = dropped.exchange(nullptr); node;) release(std::exchange(node, node->next));
}

}  // namespace rf::python
