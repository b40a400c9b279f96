/* In a process that has an MPI library, every clock reads virtual time, and sleeping advances it.
 * Any other process, such as a script around the rank, keeps the host's time. */
#include "library.h"
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/wait.h>
#include <threads.h>

/* As in start/clocks.c. */
#define EPOCH 1100000000
/* What a reading costs a thread that cannot ask midplane, so that a loop on the clock ends. */
#define TICK 25
/* A sleep gives the rank's other threads up to so much of the host's time. */
#define LONGEST_YIELD (GIGA / 10)

/* What the monotonic clock and the calendar read at the start of the run. */
static uint64_t origins[2] = {0, EPOCH * (uint64_t)GIGA};
static int has_read_host, has_timers;

static int is_calendar(clockid_t id) { return id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_TAI; }
static uint64_t nanos(struct timespec time) { return (time.tv_sec < 4ll * GIGA ? time.tv_sec : 4ll * GIGA) * (uint64_t)GIGA + time.tv_nsec; }
static struct timespec spec(uint64_t time) { return (struct timespec){time / GIGA, time % GIGA}; }
static struct timeval in_micros(uint64_t time) { return (struct timeval){time / GIGA, time % GIGA / 1000}; }
static int is_valid(const struct timespec *time) { return time && time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < GIGA; }

/* An interpreter loads its MPI library late. The clocks that it has read must not go back. */
void midplane_leave_host_time(void) {
  if (has_read_host) origins[0] = host_clock(CLOCK_MONOTONIC), origins[1] = host_clock(CLOCK_REALTIME);
}

/* The thread's time, without a word to midplane. */
static uint64_t known_time(void) {
  struct mailbox *box = midplane_mailbox;
  uint64_t time = box ? (LOAD(box->clock) + LOAD(box->unpaid)) / 1000 : 0;
  return time > midplane_not_before ? time : midplane_not_before;
}

uint64_t midplane_now(void) {
  return midplane_may_ask() ? midplane_ask(READ_CLOCK, 0).word : (midplane_not_before = known_time() + TICK);
}

static int is_host_time(void) { return !midplane_is_virtual() && (has_read_host = 1); }

int clock_gettime(clockid_t id, struct timespec *out) {
  if (is_host_time()) return NEXT(clock_gettime)(id, out);
  int is_of_cpu = id < 0 || id == CLOCK_PROCESS_CPUTIME_ID || id == CLOCK_THREAD_CPUTIME_ID;
  *out = spec((is_of_cpu ? 0 : origins[is_calendar(id)]) + midplane_now());
  return 0;
}

static uint64_t read_clock(clockid_t id) {
  struct timespec time;
  clock_gettime(id, &time);
  return nanos(time);
}

int timespec_get(struct timespec *out, int base) { return base == TIME_UTC && !clock_gettime(CLOCK_REALTIME, out) ? base : 0; }

int gettimeofday(struct timeval *out, void *zone) {
  *out = in_micros(read_clock(CLOCK_REALTIME));
  if (zone) memset(zone, 0, sizeof(struct timezone));
  return 0;
}

time_t time(time_t *out) {
  time_t seconds = read_clock(CLOCK_REALTIME) / GIGA;
  return out ? *out = seconds : seconds;
}

clock_t clock(void) { return read_clock(CLOCK_PROCESS_CPUTIME_ID) / (GIGA / CLOCKS_PER_SEC); }

clock_t times(struct tms *out) {
  if (!midplane_is_virtual()) return NEXT(times)(out);
  clock_t ticks = midplane_now() / (GIGA / sysconf(_SC_CLK_TCK));
  if (out) *out = (struct tms){.tms_utime = ticks};
  return ticks;
}

int getrusage(__rusage_who_t who, struct rusage *out) {
  int result = NEXT(getrusage)(who, out);
  if (!result && midplane_is_virtual() && who != RUSAGE_CHILDREN)
    out->ru_utime = in_micros(midplane_now()), out->ru_stime = in_micros(0);
  return result;
}

/* Moves the thread's clock on from `start`, and takes none of the host's time. */
static void pass(uint64_t start, uint64_t time) {
  if (midplane_may_ask()) {
    uint64_t now = known_time();
    midplane_ask(SLEEP, start + time > now ? start + time - now : 0);
  } else {
    midplane_not_before = start + time;
  }
}

int timer_create(clockid_t id, struct sigevent *event, timer_t *timer) {
  has_timers = 1;
  return NEXT(timer_create)(id, event, timer);
}

/* How much of a sleep must pass on the host too, since something there may end it or be due by
 * then: a timer, another thread, or a child process. */
static uint64_t host_part(uint64_t time) {
  struct itimerval alarm = {{0, 0}, {0, 0}};
  siginfo_t child;
  struct stat threads;
  getitimer(ITIMER_REAL, &alarm);
  if (!midplane_may_ask() || has_timers || alarm.it_value.tv_sec || alarm.it_value.tv_usec) return time;
  int has_children = kernel(SYS_waitid, 0, 0, (long)&child, WEXITED | WNOHANG | WNOWAIT, 0, 0) == 0;
  int has_threads = !stat("/proc/self/task", &threads) && threads.st_nlink > 3;
  if (!has_children && (!has_threads || midplane_mailbox->is_threaded)) return 0;
  return time < LONGEST_YIELD ? time : LONGEST_YIELD;
}

int clock_nanosleep(clockid_t id, int flags, const struct timespec *time, struct timespec *left) {
  if (!midplane_is_virtual() || !is_valid(time)) return NEXT(clock_nanosleep)(id, flags, time, left);
  uint64_t from = flags & TIMER_ABSTIME ? read_clock(id) : 0;
  if (nanos(*time) < from) return 0;
  uint64_t all = nanos(*time) - from, part = host_part(all);
  struct timespec rest = spec(part);
  int error = part ? NEXT(clock_nanosleep)(CLOCK_MONOTONIC, 0, &rest, &rest) : 0;
  uint64_t slept = error && nanos(rest) <= part ? part - nanos(rest) : all;
  if (midplane_may_ask()) midplane_ask(SLEEP, slept);
  else midplane_not_before = known_time() + slept;
  if (error && left && !(flags & TIMER_ABSTIME)) *left = spec(all - slept);
  return error;
}

int nanosleep(const struct timespec *time, struct timespec *left) {
  int error = clock_nanosleep(CLOCK_MONOTONIC, 0, time, left);
  return error ? (errno = error, -1) : 0;
}

int thrd_sleep(const struct timespec *time, struct timespec *left) { return nanosleep(time, left) ? errno == EINTR ? -1 : -2 : 0; }
int usleep(useconds_t micros) { return nanosleep(&(struct timespec){micros / 1000000, micros % 1000000 * 1000}, NULL); }

unsigned sleep(unsigned seconds) {
  struct timespec time = {seconds, 0};
  return nanosleep(&time, &time) ? time.tv_sec + (time.tv_nsec >= GIGA / 2) : 0;
}

/* With no descriptor to watch, these two are sleeps. Otherwise they wait in the host's time, and if
 * that runs out, as much virtual time has passed. */
int select(int count, fd_set *in, fd_set *out, fd_set *other, struct timeval *time) {
  if (!midplane_is_virtual() || !time || time->tv_sec < 0 || time->tv_usec < 0) return NEXT(select)(count, in, out, other, time);
  struct timespec all = spec(nanos((struct timespec){time->tv_sec, 0}) + time->tv_usec * 1000);
  if (!count || !(in || out || other)) return nanosleep(&all, NULL);
  uint64_t start = known_time();
  int ready = NEXT(select)(count, in, out, other, time);
  if (ready == 0 && nanos(all)) pass(start, nanos(all));
  return ready;
}

int poll(struct pollfd *fds, nfds_t count, int millis) {
  if (!midplane_is_virtual() || millis <= 0) return NEXT(poll)(fds, count, millis);
  struct timespec all = spec(millis * (uint64_t)1000000);
  if (!count) return nanosleep(&all, NULL);
  uint64_t start = known_time();
  int ready = NEXT(poll)(fds, count, millis);
  if (ready == 0) pass(start, nanos(all));
  return ready;
}

/* A wait until a virtual instant lasts as long on the host, unless it ends earlier. If it times out,
 * the thread's clock is at that instant. */
struct wait {
  uint64_t start, length;
  struct timespec deadline;
};

static struct wait begin_wait(clockid_t id, const struct timespec *deadline) {
  uint64_t start = known_time(), now = origins[is_calendar(id)] + start;
  uint64_t length = nanos(*deadline) > now ? nanos(*deadline) - now : 0;
  return (struct wait){start, length, spec(host_clock(id) + length)};
}

/* `call` waits until `deadline` on the clock `id`, and its `result` makes `has_timed_out` true. */
#define TIMED(id, call, has_timed_out) \
  { \
    if (!midplane_is_virtual() || !is_valid(deadline)) return call; \
    struct wait wait = begin_wait(id, deadline); \
    deadline = &wait.deadline; \
    long result = call; \
    if (has_timed_out) pass(wait.start, wait.length); \
    return result; \
  }
#define UNTIL const struct timespec *deadline
#define BY_RESULT(id, call) TIMED(id, call, result == ETIMEDOUT)
#define BY_ERRNO(id, call) TIMED(id, call, result < 0 && errno == ETIMEDOUT)

/* A condition variable does not say which clock it has. The two are decades apart. */
static clockid_t clock_of(const struct timespec *deadline) {
  return is_valid(deadline) && nanos(*deadline) >= origins[1] / 2 + origins[0] / 2 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, UNTIL) {
  /* Before glibc 2.36, `dlsym` would find an older function of this name. */
  static __typeof__(pthread_cond_timedwait) *next;
  if (!next) next = dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
  BY_RESULT(clock_of(deadline), next(cond, mutex, deadline))
}

int pthread_mutex_timedlock(pthread_mutex_t *it, UNTIL) BY_RESULT(CLOCK_REALTIME, NEXT(pthread_mutex_timedlock)(it, deadline))
int pthread_rwlock_timedrdlock(pthread_rwlock_t *it, UNTIL) BY_RESULT(CLOCK_REALTIME, NEXT(pthread_rwlock_timedrdlock)(it, deadline))
int pthread_rwlock_timedwrlock(pthread_rwlock_t *it, UNTIL) BY_RESULT(CLOCK_REALTIME, NEXT(pthread_rwlock_timedwrlock)(it, deadline))
int pthread_timedjoin_np(pthread_t it, void **value, UNTIL) BY_RESULT(CLOCK_REALTIME, NEXT(pthread_timedjoin_np)(it, value, deadline))
int sem_timedwait(sem_t *it, UNTIL) BY_ERRNO(CLOCK_REALTIME, NEXT(sem_timedwait)(it, deadline))
int cnd_timedwait(cnd_t *it, mtx_t *mutex, UNTIL) TIMED(CLOCK_REALTIME, NEXT(cnd_timedwait)(it, mutex, deadline), result == thrd_timedout)
int mtx_timedlock(mtx_t *it, UNTIL) TIMED(CLOCK_REALTIME, NEXT(mtx_timedlock)(it, deadline), result == thrd_timedout)

#if __GLIBC_PREREQ(2, 31)
int pthread_cond_clockwait(pthread_cond_t *it, pthread_mutex_t *mutex, clockid_t id, UNTIL) BY_RESULT(id, NEXT(pthread_cond_clockwait)(it, mutex, id, deadline))
int pthread_mutex_clocklock(pthread_mutex_t *it, clockid_t id, UNTIL) BY_RESULT(id, NEXT(pthread_mutex_clocklock)(it, id, deadline))
int pthread_rwlock_clockrdlock(pthread_rwlock_t *it, clockid_t id, UNTIL) BY_RESULT(id, NEXT(pthread_rwlock_clockrdlock)(it, id, deadline))
int pthread_rwlock_clockwrlock(pthread_rwlock_t *it, clockid_t id, UNTIL) BY_RESULT(id, NEXT(pthread_rwlock_clockwrlock)(it, id, deadline))
int pthread_clockjoin_np(pthread_t it, void **value, clockid_t id, UNTIL) BY_RESULT(id, NEXT(pthread_clockjoin_np)(it, value, id, deadline))
int sem_clockwait(sem_t *it, clockid_t id, UNTIL) BY_ERRNO(id, NEXT(sem_clockwait)(it, id, deadline))
#endif

static long with_errno(long result) { return result < 0 && result > -4096 ? (errno = -result, -1) : result; }

/* C++'s futures and Rust's locks wait on a futex themselves. */
long syscall(long number, ...) {
  va_list list;
  long a[6];
  va_start(list, number);
  for (int i = 0; i < 6; i++) a[i] = va_arg(list, long);
  va_end(list);
  if (number != SYS_futex || ((int)a[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
    return with_errno(kernel(number, a[0], a[1], a[2], a[3], a[4], a[5]));
  UNTIL = (void *)a[3];
  BY_ERRNO(a[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC,
           with_errno(kernel(number, a[0], a[1], a[2], (long)deadline, a[4], a[5])))
}
