// The order in which the blocks of one launch take the tiles of all passes, and what each waits for.
//
// A block draws a ticket for each task, and a task waits only for tasks with earlier tickets. Those are
// running or done, so no block needs another to be resident. A plane's three passes follow each other
// `lag` planes apart: far enough that waits are rare, near enough that its spectrum stays in L2.
#pragma once
#include "warp.cuh"

// `Schedule` of `tiling.rs`. A pass that the launch leaves out has no tiles, or no planes.
struct Schedule {
  u32 forward_tiles, planes, inverse_tiles;
  // The planes between a plane's passes, and the planes that have room for their spectra at once.
  u32 lag, ring;
  // The tickets that one launch draws.
  u32 tickets;
};

enum Pass : u32 { FORWARD_X, CONVOLVE_Z, INVERSE_X, FORWARD_Y, INVERSE_Y, NONE };

struct Task {
  Pass pass;
  u32 plane, tile;
};

// Finished tasks are counted, and never reset: the ticket tells how many launches came before.
// Each counter has a 32-byte sector to itself.
struct alignas(32) Counter { u64 value; };
// Three more follow for each plane, one for each of its passes.
struct Counters { Counter tickets, forward, planes; };

// Returns once the counter has reached `count`. What was published before that is then visible, to the
// whole block after a barrier.
__device__ inline void await(const Counter& counter, u64 count) {
  for (u64 seen = 0; seen < count;)
    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(seen) : "l"(&counter.value) : "memory");
}

// Counts a task, after all that its block wrote. One thread calls it, after a barrier.
__device__ inline void publish(Counter& counter) {
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
  atomicAdd(&counter.value, 1ull);
}

__device__ inline u64 draw_ticket(Counters* counters) { return atomicAdd(&counters->tickets.value, 1ull); }

// The number of the launch that a ticket belongs to, from 1.
__device__ inline u64 launch_of(u64 ticket, const Schedule& schedule) { return ticket / schedule.tickets + 1; }

// Each block draws a ticket for each of its tasks, and a last one that tells it to stop.
template <u32 X_TILES, u32 Z_TILES> struct Queue {
  const Schedule schedule;
  Counters* const counters;

  // The next task, once its inputs are complete. One thread of the block calls it. `launch` starts as 0.
  __device__ Task take(u64& launch) const {
    const u64 ticket = draw_ticket(counters);
    if (launch == 0) launch = launch_of(ticket, schedule);
    const Task task = task_of(ticket - (launch - 1) * schedule.tickets);
    if (task.pass == INVERSE_Y) {
      await(counters->planes, launch * schedule.planes * X_TILES);
    } else if (task.pass == CONVOLVE_Z || task.pass == INVERSE_X) {
      await(counter(task.plane, task.pass - 1), launch * (task.pass == CONVOLVE_Z ? X_TILES : Z_TILES));
    } else if (task.pass == FORWARD_X && task.plane >= schedule.ring) {
      await(counter(task.plane - schedule.ring, INVERSE_X), launch * X_TILES);
    } else if (task.pass == FORWARD_X) {
      await(counters->forward, launch * schedule.forward_tiles);
    }
    return task;
  }

  // One thread calls it, after a barrier.
  __device__ void finish(Task task) const {
    if (task.pass != INVERSE_Y) publish(task.pass == FORWARD_Y ? counters->forward : counter(task.plane, task.pass));
    if (task.pass == INVERSE_X) atomicAdd(&counters->planes.value, 1ull);
  }

 private:
  __device__ Counter& counter(u32 plane, u32 pass) const {
    return reinterpret_cast<Counter*>(counters + 1)[3 * plane + pass];
  }

  // Step s has FORWARD_X of plane s, CONVOLVE_Z of plane s − lag and INVERSE_X of plane s − 2·lag, as far
  // as these exist. Between two `bounds`, all steps have the same passes.
  __device__ Task task_of(u32 ticket) const {
    const u32 planes = schedule.planes, lag = schedule.lag;
    if (ticket < schedule.forward_tiles) return {FORWARD_Y, 0, ticket};
    ticket -= schedule.forward_tiles;
    const u32 plane_tasks = planes * (2 * X_TILES + Z_TILES);
    if (ticket >= plane_tasks)
      return {ticket - plane_tasks < schedule.inverse_tiles ? INVERSE_Y : NONE, 0, ticket - plane_tasks};
    const u32 bounds[] = {0, lag, min(2 * lag, planes), max(2 * lag, planes), planes + lag, planes + 2 * lag};
#pragma unroll
    for (int part = 0; part < 5; part++) {
      const u32 first = bounds[part];
      const u32 forward_end = first < planes ? X_TILES : 0;
      const u32 convolve_end = forward_end + (first >= lag && first < planes + lag ? Z_TILES : 0);
      const u32 width = convolve_end + (first >= 2 * lag ? X_TILES : 0);
      const u32 tasks = width * (bounds[part + 1] - first);
      if (ticket < tasks) {
        const u32 step = first + ticket / width, place = ticket % width;
        if (place < forward_end) return {FORWARD_X, step, place};
        if (place < convolve_end) return {CONVOLVE_Z, step - lag, place - forward_end};
        return {INVERSE_X, step - 2 * lag, place - convolve_end};
      }
      ticket -= tasks;
    }
    return {NONE, 0, 0};
  }
};
