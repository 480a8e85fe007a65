// Letting go of the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace rf::python {

// Use it in place of nanobind's `gil_scoped_release`, with which a daemon thread can abort the
// process. Before 3.14, Python ends a thread that wants the GIL during shutdown by unwinding its
// stack, and no destructor may be unwound. Such a thread sleeps here, as it does from 3.14 on.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) { is_released() = true; }

  WithoutGil(const WithoutGil&) = delete;

  static bool is_active() { return is_released(); }

  ~WithoutGil() {
    is_released() = false;
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  static bool& is_released() {
    thread_local bool flag = false;
    return flag;
  }

  PyThreadState* state_;
};

}  // namespace rf::python
