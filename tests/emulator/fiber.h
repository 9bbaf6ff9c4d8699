// A Boost fiber that is reused for many runs, and tells ASan when the stack changes.
#pragma once

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstddef>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace tegula::emulator {

class Fiber {
 public:
  // `body` starts at the first Resume, and starts again whenever it returns.
  explicit Fiber(void (*body)()) {
    boost::context::protected_fixedsize_stack allocator(kStackBytes + 2 * kPageBytes);
    const boost::context::stack_context memory = allocator.allocate();
    char* const end = static_cast<char*>(memory.sp);
    stack_ = {end - memory.size, memory.size};
    // Stacks that all begin at one offset in their pages would fight over a few cache sets.
    static size_t created = 0;
    const size_t stagger = created++ * kStaggerBytes % kPageBytes;
    const boost::context::preallocated top(end - stagger, memory.size - stagger, memory);
    other_ = {std::allocator_arg, top, allocator,
              [this, body](boost::context::fiber&& scheduler) -> boost::context::fiber {
                other_ = std::move(scheduler);
                Arrive(nullptr, &scheduler_stack_);
                while (true) body();
              }};
  }

  // Called by the scheduler.
  void Resume() { SwitchTo(stack_, nullptr); }

  // Called on the fiber.
  void Suspend() { SwitchTo(scheduler_stack_, &scheduler_stack_); }

 private:
  static constexpr size_t kStackBytes = 128 << 10;
  static constexpr size_t kPageBytes = 4096;
  static constexpr size_t kStaggerBytes = 768;

  struct Stack {
    const void* bottom = nullptr;
    size_t size = 0;
  };

  void SwitchTo([[maybe_unused]] const Stack& target, Stack* resumed_from) {
    void* fake_stack = nullptr;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(&fake_stack, target.bottom, target.size);
#endif
    boost::context::fiber resumer = std::move(other_).resume();
    other_.swap(resumer);
    Arrive(fake_stack, resumed_from);
  }

  static void Arrive([[maybe_unused]] void* fake_stack, [[maybe_unused]] Stack* from) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(fake_stack, from ? &from->bottom : nullptr,
                                    from ? &from->size : nullptr);
#endif
  }

  boost::context::fiber other_;  // Whichever of the fiber and the scheduler is not running.
  Stack stack_;
  Stack scheduler_stack_;
};

}  // namespace tegula::emulator
