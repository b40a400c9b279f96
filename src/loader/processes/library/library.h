/* What the parts of a rank's library share. The library holds no MPI: it passes each call to
 * midplane through a mailbox in shared memory, and does what midplane asks of it meanwhile. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define GIGA 1000000000

/* The definition of a function that this library stands in front of. */
#define NEXT(name) \
  ({ \
    static __typeof__(name) *next; \
    next ? next : (next = dlsym(RTLD_NEXT, #name)); \
  })

/* These mirror mailbox.rs, which explains the fields. */
enum { SLOTS = 128, LOG_BYTES = 3584, LENT_BYTES = 4096 };
enum { ANSWERED, ASKED, ASLEEP };
enum { CALL, RETURN, READ_CLOCK, SLEEP, CATCH_UP };
enum { DONE, WRITE, CALL_BACK, ALLOCATE, RELEASE, MAP, UNMAP, INSPECT };

struct call {
  uint64_t number, caller, flags, words[15];
  double reals[2];
};

struct request {
  uint64_t kind, depth, thread, mxcsr, computed, not_before;
  struct call call;
};

struct answer {
  uint64_t order, log_length, words[9];
  double real;
};

struct slot {
  uint32_t state;
  struct request request;
  struct answer answer;
  _Alignas(512) char log[LOG_BYTES];
  char lent[LENT_BYTES];
};

struct mailbox {
  uint32_t bell, is_awaited;
  uint64_t asking[SLOTS / 64];
  int32_t engine, child, owner, status;
  uint32_t has_ended, is_watched, is_measured, is_threaded, spins, number;
  uint64_t address, program_start, program_end;
  uint64_t clock, activity, clock_reads, unpaid;
  uint32_t shares_memory, holds_others_up, is_charging, may_have_threads;
  int32_t proxy_core, rank_core;
  uint32_t is_in_use;
  struct slot slots[SLOTS];
};

/* What an image's host wants to hear of, or to do itself. */
struct hooks {
  void (*entering)(uint64_t caller);
  void (*returning)(void);
  void *(*allocate)(size_t size, size_t alignment, int is_zeroed);
  void (*release)(void *block);
  uint64_t (*inspect)(uint64_t question, uint64_t length);
};

struct results {
  uint64_t word;
  double real;
};

/* How the program's start-up code tells where it runs: see start/start.h. */
enum { HOSTED = 1, LAUNCHED };
extern int midplane_process;

extern HIDDEN struct mailbox *midplane_mailbox;
/* The program's file, if that is not the one that the kernel has run. */
extern HIDDEN const char *midplane_file;
/* This thread's clock is no earlier than this, in nanoseconds. */
extern HIDDEN PER_THREAD uint64_t midplane_not_before;

/* Whether this process has an MPI library, and so lives in virtual time. */
HIDDEN int midplane_is_virtual(void);
/* Whether this thread may ask midplane for the time, or to sleep. */
HIDDEN int midplane_may_ask(void);
HIDDEN struct results midplane_ask(int kind, uint64_t word);
HIDDEN void midplane_leave_host_time(void);
HIDDEN __attribute__((noreturn)) void midplane_fail(const char *what, const char *why);
void midplane_enable(void);
uint64_t midplane_now(void);

/* A system call that passes by every stand-in, and leaves errno alone. */
static inline long kernel(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

static inline uint64_t host_clock(clockid_t id) {
  struct timespec time = {0, 0};
  kernel(SYS_clock_gettime, id, (long)&time, 0, 0, 0, 0);
  return time.tv_sec * (uint64_t)GIGA + time.tv_nsec;
}
