// The thread pool under stress; scripts/sanitize.sh runs it under ThreadSanitizer. The tasks use
// plain memory, so any ordering that the pool fails to give shows up as a race.
#include <stdexcept>

#include "check.hpp"
#include "core/pool.hpp"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

using namespace runner;

namespace {

void each_task_runs_once_and_sees_earlier_jobs(Pool& pool) {
  std::vector<int> counts(97), expected(97), per_thread(size_t(pool.threads()));
  int total = 0;
  for (int job = 0; job < 2000; ++job) {
    const int tasks = job * 31 % 98;
    pool.run(tasks, [&](i64 task, int thread) {
      ++counts[size_t(tasks - 1 - task)];
      ++per_thread[size_t(thread)];
    });
    for (int task = 0; task < tasks; ++task) ++expected[size_t(task)];
    total += tasks;
    check(counts == expected, "each task runs once");
    if (job % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
  for (int done : per_thread) total -= done;
  check(total == 0, "a thread's index is its own");
}

void every_thread_takes_part(Pool& pool) {
  std::this_thread::sleep_for(std::chrono::milliseconds(5));  // so that they must be woken
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  std::atomic<int> arrived = 0;
  pool.run(pool.threads(), [&](i64, int) {
    for (++arrived; arrived < pool.threads(); std::this_thread::yield()) {
      check(std::chrono::steady_clock::now() < deadline, "every thread takes part");
    }
  });
}

// The pool must be new: a thread that is still stealing from an earlier job could take a task.
void resting_threads_take_no_tasks(Pool& pool) {
  const int working = (pool.threads() + 1) / 2;
  pool.set_resting(pool.threads() - working);
  std::vector<int> takers(40, pool.threads());
  pool.run(40, [&](i64 task, int thread) {
    takers[size_t(task)] = thread;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  });
  for (int taker : takers) check(taker < working, "resting threads take no tasks");
  pool.set_resting(0);
}

void threads_may_start_to_rest_during_a_job(Pool& pool) {
  std::thread other([&] {
    for (int turn = 1000; turn >= 0; --turn, std::this_thread::yield()) {
      pool.set_resting(turn % pool.threads());
    }
  });
  each_task_runs_once_and_sees_earlier_jobs(pool);
  other.join();
}

void an_exception_reaches_the_caller(Pool& pool) {
  bool caught = false;
  try {
    pool.run(50, [](i64 task, int) {
      if (task % 7 == 6) throw std::runtime_error("on purpose");
    });
  } catch (const std::runtime_error&) {
    caught = true;
  }
  check(caught, "an exception reaches the caller");
}

void callers_take_turns(Pool& pool) {
  std::vector<int> counts(16);
  const auto call = [&] {
    for (int job = 0; job < 300; ++job)
      pool.run(16, [&](i64 task, int) { ++counts[size_t(task)]; });
  };
  std::thread other(call);
  call();
  other.join();
  check(counts == std::vector<int>(16, 600), "callers take turns");
}

void a_child_that_is_forked_during_a_job_can_use_the_pool([[maybe_unused]] Pool& pool) {
#ifndef _WIN32
  std::atomic<bool> started = false, forked = false;
  std::thread other([&] {
    pool.run(1, [&](i64, int) {
      for (started = true; !forked;) std::this_thread::yield();
    });
  });
  while (!started) std::this_thread::yield();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    int tasks = 0;
    pool.set_resting(0);
    pool.run(8, [&](i64, int) { ++tasks; });
    _exit(tasks != 8);
  }
  forked = true;
  other.join();
  int status = -1;
  waitpid(child, &status, 0);
  check(status == 0, "a child that is forked during a job can use the pool");
#endif
}

}  // namespace

int main() {
  for (int threads : {1, 2, 3, 8}) {
    for (int spin : {0, 200}) {
      Pool pool(threads);
      pool.set_spin(spin);
      resting_threads_take_no_tasks(pool);
      an_exception_reaches_the_caller(pool);
      each_task_runs_once_and_sees_earlier_jobs(pool);
      threads_may_start_to_rest_during_a_job(pool);
      every_thread_takes_part(pool);
      callers_take_turns(pool);
      a_child_that_is_forked_during_a_job_can_use_the_pool(pool);
      pool.set_resting(threads - 1);  // The destructor must wake them.
      pool.run(2, [](i64, int) {});
    }
    for (int i = 0; i < 50; ++i) Pool ends_while_its_threads_start(threads);
  }
  std::puts("the thread pool's checks pass");
}
