// Wakes one waiter. Waking a thread takes the system long, so that is done without the GIL.
#include <nanobind/nanobind.h>

#include <atomic>

#include "python/gil.h"

namespace rf::python {
namespace {

namespace nb = nanobind;

// Python's own lock, unlike a condition variable, hears signals and may be freed after a fork.
class Event {
 public:
  Event() : none_(PyThread_allocate_lock()) {
    if (!none_) throw std::bad_alloc();
    PyThread_acquire_lock(none_, WAIT_LOCK);
  }

  Event(const Event&) = delete;

  ~Event() {
    if (!is_unheard_) PyThread_release_lock(none_);
    PyThread_free_lock(none_);
  }

  void set() {
    if (!is_unheard_.exchange(true)) PyThread_release_lock(none_);
  }

  void wait(double limit_s) {
    const auto microseconds = static_cast<PY_TIMEOUT_T>(limit_s * 1e6);
    if (PyThread_acquire_lock_timed(none_, microseconds, 1) == PY_LOCK_ACQUIRED)
      is_unheard_ = false;
  }

 private:
  PyThread_type_lock none_;  // held while it is not set
  std::atomic<bool> is_unheard_{false};
};

}  // namespace

void bind_event(nb::module_& m) {
  nb::class_<Event>(m, "Event")
      .def(nb::init<>())
      .def("set", &Event::set, nb::call_guard<WithoutGil>())
      .def("wait", &Event::wait, nb::call_guard<WithoutGil>());
}

}  // namespace rf::python
