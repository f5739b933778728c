#include "core/pool.hpp"

#include <chrono>
#include <stdexcept>
#include <utility>

#include "core/target.hpp"

#ifndef _WIN32
#include <pthread.h>
#endif

namespace runner {
namespace {

// The momentum of a dead unit decays into denormals, which some CPUs multiply a hundred times more
// slowly. Setting the mode on every thread also keeps results free of the caller's mode.
#ifdef RUNNER_X86
class FlushDenormals {
 public:
  FlushDenormals() { _mm_setcsr(0x9FC0); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
};
#elif defined(__GNUC__)
class FlushDenormals {
 public:
  FlushDenormals() {
    __asm__ volatile("mrs %0, fpcr" : "=r"(saved_));
    set(u64(1) << 24);
  }
  ~FlushDenormals() { set(saved_); }

 private:
  static void set(u64 mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
  u64 saved_;
};
#else
struct FlushDenormals {};
#endif

// One iteration of a busy wait. Yielding now and then lets a thread that shares this core go on.
void relax(unsigned turn) {
  if (turn % 256 == 0) std::this_thread::yield();
#ifdef RUNNER_X86
  _mm_pause();
#elif defined(__GNUC__)
  __asm__ volatile("isb");
#endif
}

// How many forks lie between the first process and this one.
int forks() {
  static std::atomic<int> count = 0;
#ifndef _WIN32
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
#endif
  return count;
}

size_t checked_threads(int threads) {
  if (threads < 1 || threads > 4096) throw std::invalid_argument("threads must be from 1 to 4096");
  return size_t(threads);
}

}  // namespace

void ForkSafeLock::lock() {
  const int process = forks();
  while (holder_.exchange(process, std::memory_order_acquire) == process) holder_.wait(process);
}

void ForkSafeLock::unlock() {
  holder_.store(-1, std::memory_order_release);
  holder_.notify_one();
}

Pool::Pool(int threads) : queues_(checked_threads(threads)), forks_(forks()) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_->threads.emplace_back(&Pool::work, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

Pool::~Pool() {
  if (forks() == forks_) {
    stop();
  } else {
    (void)workers_.release();  // its threads stayed in the parent, and destroying it waits for them
  }
}

void Pool::stop() {
  stopping_ = true;
  set_resting(0);
  announce();
  for (std::thread& worker : workers_->threads) worker.join();
}

void Pool::set_resting(int count) {
  if (forks() != forks_) return;  // a child has no workers, and one of them may have held the mutex
  const std::lock_guard lock(mutex_);
  resting_ = count;
  workers_->end_of_rest.notify_all();
}

void Pool::announce() {
  ++generation_;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    workers_->wake.notify_all();
  }
}

void Pool::execute(i64 tasks, Job job) {
  if (tasks >= i64(1) << 32) throw std::length_error("too many tasks for one job");
  const std::lock_guard turn(turn_);
  if (tasks <= 1 || threads() == 1 || forks() != forks_) {
    [[maybe_unused]] const FlushDenormals flush;
    for (i64 task = 0; task < tasks; ++task) job.call(job.context, task, 0);
    return;
  }
  job_ = job;
  unfinished_.store(tasks, std::memory_order_relaxed);
  for (int thread = 0; thread < threads(); ++thread) {
    const i64 first = divide_up(tasks * thread, threads());
    const i64 end = divide_up(tasks * (thread + 1), threads());
    queues_[thread].range.store(u64(first) << 32 | u64(end), std::memory_order_release);
  }
  announce();
  drain(0);
  for (unsigned spin = 1; unfinished_.load(std::memory_order_acquire) > 0; ++spin) relax(spin);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void Pool::drain(int thread) {
  [[maybe_unused]] const FlushDenormals flush;
  i64 finished = 0;
  for (int offset = 0; offset < threads(); ++offset) {
    std::atomic<u64>& queue = queues_[(thread + offset) % threads()].range;
    u64 range = queue.load(std::memory_order_relaxed);
    while (range >> 32 < u32(range)) {
      if (!queue.compare_exchange_weak(range, range + (u64(1) << 32), std::memory_order_acquire,
                                       std::memory_order_relaxed)) {
        continue;
      }
      // Only now is job_ safe to read: it cannot change while this task is unfinished.
      try {
        job_.call(job_.context, i64(range >> 32), thread);
      } catch (...) {
        const std::lock_guard lock(mutex_);
        if (!error_) error_ = std::current_exception();
      }
      ++finished;
      range = queue.load(std::memory_order_relaxed);
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void Pool::wait_for_job(u64 seen) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::microseconds(spin_microseconds_.load());
  for (unsigned spin = 1; generation_ == seen; ++spin) {
    if (spin % 64 == 1 && std::chrono::steady_clock::now() >= deadline) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      workers_->wake.wait(lock, [&] { return generation_ != seen; });
      --sleepers_;
    }
    relax(spin);
  }
}

void Pool::wait_while_resting(int thread) {
  const auto may_work = [&] { return threads() - thread > resting_; };
  if (may_work()) return;
  std::unique_lock lock(mutex_);
  workers_->end_of_rest.wait(lock, may_work);
}

void Pool::work(int thread) {
  for (u64 seen = 0;;) {
    wait_for_job(seen);
    seen = generation_;
    if (stopping_) return;
    wait_while_resting(thread);
    drain(thread);
  }
}

}  // namespace runner
