// A small persistent thread pool. It is not OpenMP, because a second OpenMP runtime beside
// torch's crashes on macOS.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/base.hpp"

namespace runner {

// A lock that a forked child finds free, even if a thread of its parent held it.
class ForkSafeLock {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<int> holder_{-1};  // how many forks deep the holder's process is
};

// Each thread starts on its own share of the tasks, which keeps data in its cache from one job to
// the next, and then steals from the others. A job ends when its tasks are done, so a thread that
// the system has not scheduled delays nothing.
class Pool {
 public:
  // The calling thread counts as one of `threads`.
  explicit Pool(int threads);
  ~Pool();

  int threads() const { return int(queues_.size()); }

  // How long an idle thread spins before it sleeps. 0, the default, leaves the cores to others
  // (torch) between jobs.
  void set_spin(int microseconds) { spin_microseconds_ = microseconds; }

  // From the next job on, the last `count` threads sleep, and the others steal their tasks. Any
  // thread may call this, also during a job.
  void set_resting(int count);

  // Calls body(task, thread) for each task, with denormals flushed to zero, and rethrows the first
  // exception. Callers take turns; a body must not call run.
  template <class Body>
  void run(i64 tasks, const Body& body) {
    execute(tasks, {&body, [](const void* context, i64 task, int thread) {
                      (*static_cast<const Body*>(context))(task, thread);
                    }});
  }

  // Calls body(first, count, thread) on pieces of `total` items, `piece` at a time.
  template <class Body>
  void split(i64 total, i64 piece, const Body& body) {
    run(divide_up(total, piece), [&](i64 task, int thread) {
      body(task * piece, smaller(piece, total - task * piece), thread);
    });
  }

 private:
  struct Job {
    const void* context;
    void (*call)(const void* context, i64 task, int thread);
  };
  struct Workers {
    std::vector<std::thread> threads;
    std::condition_variable wake, end_of_rest;
  };
  struct alignas(64) Queue {
    std::atomic<u64> range{0};  // the next task in the high half, the end in the low half
  };

  void execute(i64 tasks, Job job);
  void drain(int thread);
  void work(int thread);
  void wait_for_job(u64 seen);
  void wait_while_resting(int thread);
  void announce();
  void stop();

  std::vector<Queue> queues_;
  std::atomic<int> spin_microseconds_{0}, resting_{0};
  int forks_;  // at construction. A forked child has no workers, so its caller runs every task
  std::unique_ptr<Workers> workers_ = std::make_unique<Workers>();
  ForkSafeLock turn_;
  std::mutex mutex_;
  std::exception_ptr error_;
  alignas(64) Job job_{};
  std::atomic<u64> generation_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  alignas(64) std::atomic<i64> unfinished_{0};
};

}  // namespace runner
