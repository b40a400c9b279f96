/* A rank's end of its mailbox. */
#include "library.h"
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

/* Callbacks may be nested so deep. */
#define DEEPEST 16
/* The stack that is left free above a callback: see `forget_abandoned`. */
#define GAP (16 << 10)
/* A function's address with this bit is that of a `struct closure`. */
#define CLOSURE (1ull << 62)

struct closure {
  int (*call)(struct closure *, uint64_t *arguments);
};

/* Defined by each library of stubs. */
extern const char midplane_has_stubs __attribute__((weak));
/* glibc has it from version 2.32. */
extern char __libc_single_threaded __attribute__((weak));
extern void __asan_init(void) __attribute__((weak));

int midplane_process;
FILE **midplane_streams[3] = {&stdin, &stdout, &stderr};
struct mailbox *midplane_mailbox;
const char *midplane_file;
PER_THREAD uint64_t midplane_not_before;

static struct hooks hooks;
static int is_enabled, is_owner, is_forked;
static uint64_t taken[SLOTS / 64];
static pthread_once_t opening = PTHREAD_ONCE_INIT, claiming = PTHREAD_ONCE_INIT;

static PER_THREAD struct {
  /* It keeps its slot from the start of a call to the end, through all callbacks. */
  struct slot *slot;
  int id, depth;
  /* It is in the middle of an exchange, which a signal handler must not enter. */
  int is_busy;
  /* Its CPU time when its last call returned. */
  uint64_t resumed;
  /* How far the stack reached when each callback began. */
  uintptr_t callbacks[DEEPEST];
} self;

void midplane_fail(const char *what, const char *why) {
  dprintf(2, "midplane: %s: %s\n", what, why);
  _exit(1);
}

static int thread_id(void) { return self.id ? self.id : (self.id = kernel(SYS_gettid, 0, 0, 0, 0, 0, 0)); }

/* Maps a part of one of midplane's files in memory. */
static void *map(int engine, int file, size_t offset, size_t length) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", engine, file);
  int fd = open(path, O_RDWR | O_CLOEXEC);
  if (fd < 0) return NULL;
  void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
  close(fd);
  return start == MAP_FAILED ? NULL : start;
}

static void on_fork(void) { is_forked = 1; }

static void open_mailbox(void) {
  const char *place = getenv("MIDPLANE_MAILBOX");
  int engine, file;
  size_t offset;
  if (!midplane_mailbox && place && sscanf(place, "%d:%d:%zu", &engine, &file, &offset) == 3)
    midplane_mailbox = map(engine, file, offset, sizeof *midplane_mailbox);
  if (!midplane_mailbox) midplane_fail("this process cannot reach its run", "start it with `midplane run`");
  pthread_atfork(NULL, NULL, on_fork);
  /* Lines are put in order by when they are written. */
  setvbuf(stdout, NULL, _IONBF, 0);
  midplane_leave_host_time();
  is_enabled = 1;
}

void midplane_enable(void) { pthread_once(&opening, open_mailbox); }

int midplane_is_virtual(void) { return is_enabled || &midplane_has_stubs; }

static int find_program(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size, (void)unused;
  if (midplane_file && strcmp(object->dlpi_name, midplane_file)) return 0;
  midplane_mailbox->program_start = object->dlpi_addr;
  for (int i = 0; i < object->dlpi_phnum; i++)
    if (object->dlpi_phdr[i].p_type == PT_LOAD)
      midplane_mailbox->program_end = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr + object->dlpi_phdr[i].p_memsz;
  return 1;
}

/* A script may start several processes. The rank is the one that calls MPI, while it lives. */
static void claim(void) {
  struct mailbox *box = midplane_mailbox;
  int32_t last = LOAD(box->owner);
  if ((last && kill(last, 0) == 0) || !__atomic_compare_exchange_n(&box->owner, &last, getpid(), 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
    midplane_fail("a second process of one rank has called MPI", "only one may");
  const char *preloaded = getenv("LD_PRELOAD");
  box->is_watched = __asan_init || (preloaded && strstr(preloaded, "vgpreload"));
  box->address = (uintptr_t)box;
  if (midplane_process != HOSTED) dl_iterate_phdr(find_program, NULL);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  is_owner = 1;
}

int midplane_may_ask(void) {
  if (!is_enabled || is_forked || self.is_busy) return 0;
  if (!is_owner) return thread_id() == midplane_mailbox->child;
  return thread_id() == midplane_mailbox->owner || midplane_mailbox->is_threaded;
}

static struct slot *take_slot(void) {
  for (;; kernel(SYS_sched_yield, 0, 0, 0, 0, 0, 0))
    for (int i = 0; i < SLOTS; i++)
      if (!(__atomic_fetch_or(&taken[i / 64], 1ull << i % 64, __ATOMIC_ACQUIRE) >> i % 64 & 1))
        return &midplane_mailbox->slots[i];
}

static void release_slot(struct slot *slot) {
  int i = slot - midplane_mailbox->slots;
  __atomic_fetch_and(&taken[i / 64], ~(1ull << i % 64), __ATOMIC_RELEASE);
}

/* Sends the slot's request, waits for the answer, and makes the writes that come with it. */
static void exchange(struct slot *slot, int kind) {
  struct mailbox *box = midplane_mailbox;
  int i = slot - box->slots, core = sched_getcpu();
  box->rank_core = core, box->may_have_threads = !&__libc_single_threaded || !__libc_single_threaded;
  slot->request.kind = kind, slot->request.depth = self.depth, slot->state = ASKED;
  __atomic_fetch_or(&box->asking[i / 64], 1ull << i % 64, __ATOMIC_SEQ_CST);
  __atomic_fetch_add(&box->bell, 1, __ATOMIC_SEQ_CST);
  if (LOAD(box->is_awaited)) kernel(SYS_futex, (long)&box->bell, FUTEX_WAKE, 1, 0, 0, 0);
  uint32_t spins = core == box->proxy_core ? 0 : box->spins;
  while (spins-- && LOAD(slot->state) == ASKED) __builtin_ia32_pause();
  uint32_t asked = ASKED;
  __atomic_compare_exchange_n(&slot->state, &asked, ASLEEP, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  while (LOAD(slot->state) == ASLEEP) kernel(SYS_futex, (long)&slot->state, FUTEX_WAIT, ASLEEP, 0, 0, 0);
  for (char *at = slot->log; at < slot->log + slot->answer.log_length;) {
    uint64_t *head = (uint64_t *)at;
    memcpy((void *)head[0], head + 2, head[1]);
    at += 16 + (head[1] + 7) / 8 * 8;
  }
}

static __attribute__((noinline)) uint64_t call_back(const uint64_t *words) {
  typedef int function(uint64_t, ...);
  uint64_t given[9];
  memcpy(given, words, sizeof given);
  if (self.depth == DEEPEST) midplane_fail("a callback of MPI's", "it is nested too deep");
  char *gap = __builtin_alloca(GAP);
  __asm__ volatile("" : : "r"(gap) : "memory");
  int depth = self.depth++, result;
  self.callbacks[depth] = (uintptr_t)gap, self.is_busy = 0;
  if (given[0] & CLOSURE) {
    struct closure *closure = (void *)(given[0] & ~CLOSURE);
    result = closure->call(closure, given + 1);
  } else {
    result = ((function *)given[0])(given[1], given[2], given[3], given[4], given[5], given[6], given[7], given[8]);
  }
  self.depth = depth + 1, self.is_busy = 1;
  return result;
}

/* An exception or a long jump leaves a callback without a word. It shows at the thread's next call,
 * which is then made from higher up in the stack. midplane sees the depth fall, and unwinds. */
static void forget_abandoned(uintptr_t frame) {
  while (self.depth && frame > self.callbacks[self.depth - 1]) self.depth--;
}

static void *allocate(size_t size, size_t alignment, int is_zeroed) {
  void *block = NULL;
  if (alignment <= 16) return is_zeroed ? calloc(1, size) : malloc(size);
  if (posix_memalign(&block, alignment, size)) return NULL;
  return is_zeroed ? memset(block, 0, size) : block;
}

/* midplane never frees these. In a list, they do not look like leaks to a sanitizer. */
static void *allocate_unseen(size_t size) {
  static void *all;
  void **block = malloc(size + 16);
  if (!block) return NULL;
  *block = __atomic_exchange_n(&all, block, __ATOMIC_SEQ_CST);
  return block + 2;
}

static uint64_t carry_out(const struct answer *answer) {
  const uint64_t *words = answer->words;
  switch (answer->order) {
  case CALL_BACK: return call_back(words);
  case ALLOCATE: return (uintptr_t)(words[3] ? (hooks.allocate ? hooks.allocate : allocate)(words[0], words[1], words[2]) : allocate_unseen(words[0]));
  case RELEASE: return (hooks.release ? hooks.release : free)((void *)words[0]), 0;
  case MAP: return (uintptr_t)map(midplane_mailbox->engine, words[0], 0, words[1]);
  case UNMAP: return munmap((void *)words[0], words[1]);
  case INSPECT: return hooks.inspect(words[0], words[1]);
  default: return 0;
  }
}

/* Makes a request, and serves midplane until that is done. */
static struct results converse(int kind, const struct call *call, int tells_host) {
  if (!is_owner) midplane_enable(), pthread_once(&claiming, claim);
  if (is_forked) midplane_fail("a process that a rank has forked has called MPI", "only the rank may");
  if (self.is_busy) midplane_fail("a signal handler has called MPI inside an MPI call", "that is not allowed");
  int error = errno, mxcsr = __builtin_ia32_stmxcsr();
  forget_abandoned((uintptr_t)__builtin_frame_address(0));
  int is_outermost = self.depth == 0, is_timed = is_outermost && midplane_mailbox->is_measured;
  uint64_t computed = is_timed && self.resumed ? host_clock(CLOCK_THREAD_CPUTIME_ID) - self.resumed : 0;
  if (tells_host && is_outermost && hooks.entering) hooks.entering(call->caller);
  self.is_busy = 1;
  struct slot *slot = self.slot ? self.slot : (self.slot = take_slot());
  slot->request = (struct request){0, 0, thread_id(), mxcsr, computed, midplane_not_before, *call};
  for (exchange(slot, kind); slot->answer.order != DONE;) {
    int depth = self.depth;
    slot->request.call.words[0] = carry_out(&slot->answer);
    exchange(slot, RETURN);
    self.depth = depth;
  }
  struct results results = {slot->answer.words[0], slot->answer.real};
  if (is_outermost) release_slot(slot), self.slot = NULL;
  self.is_busy = 0;
  if (tells_host && is_outermost && hooks.returning) hooks.returning();
  if (is_timed) self.resumed = host_clock(CLOCK_THREAD_CPUTIME_ID);
  errno = error;
  return results;
}

struct results midplane_ask(int kind, uint64_t word) { return converse(kind, &(struct call){.words = {word}}, 1); }

/* What a stub passes to an entry. Here the entry's number takes the place of the rank. */
struct frame {
  uint64_t number, caller;
  int flags;
};

/* Every entry jumps here. Those with fewer arguments leave the rest undefined. */
#define W uint64_t
HIDDEN struct results midplane_forward(const struct frame *frame, W a, W b, W c, W d, W e, W f, W g, W h, W i, W j, W k,
                                       W l, W m, W n, W o, double x, double y) {
  struct call call = {frame->number, frame->caller, frame->flags, {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o}, {x, y}};
  return converse(CALL, &call, 1);
}

/* The last stretch of measured computation. */
static __attribute__((destructor)) void finish(void) {
  if (is_owner && midplane_mailbox->is_measured && midplane_may_ask()) midplane_ask(CATCH_UP, 0);
}

/* The next two are for the host of an image: see hosted.rs. */

void midplane_host(struct mailbox *mailbox, const struct hooks *given, const char *file) {
  midplane_process = HOSTED, midplane_mailbox = mailbox, hooks = *given, midplane_file = file;
  midplane_enable();
}

uint64_t midplane_request(int kind, const uint64_t words[4]) {
  /* A crash may come in the middle of an exchange, which then never ends. */
  if (self.is_busy) self.is_busy = 0, self.slot = NULL;
  return is_forked ? 0 : converse(kind, &(struct call){.words = {words[0], words[1], words[2], words[3]}}, 0).word;
}
