/* Every clock reads virtual time, and sleeping advances it. */
#include "start.h"
#include <poll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>

DECLARE_REAL(nanosleep);
DECLARE_REAL(poll);
DECLARE_REAL(select);

#define GIGA 1000000000
/* Every run starts at this second, in November 2004, so that it can be repeated. */
#define EPOCH 1100000000

static uint64_t now(void) { return midplane_host.clock(midplane_host.rank); }

static uint64_t origin(clockid_t id) {
  return id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_TAI ? EPOCH : 0;
}

static struct timeval in_micros(uint64_t time) {
  return (struct timeval){time / GIGA, time % GIGA / 1000};
}

OWN int clock_gettime(clockid_t id, struct timespec *out) {
  uint64_t time = now();
  *out = (struct timespec){origin(id) + time / GIGA, time % GIGA};
  return 0;
}

OWN int clock_getres(clockid_t id, struct timespec *out) {
  if (out) *out = (struct timespec){0, 1};
  return 0;
}

OWN int timespec_get(struct timespec *out, int base) {
  return base == TIME_UTC && !clock_gettime(CLOCK_REALTIME, out) ? base : 0;
}

OWN int gettimeofday(struct timeval *out, void *zone) {
  *out = in_micros(now());
  out->tv_sec += EPOCH;
  if (zone) memset(zone, 0, sizeof(struct timezone));
  return 0;
}

OWN time_t time(time_t *out) {
  time_t seconds = EPOCH + now() / GIGA;
  return out ? *out = seconds : seconds;
}

OWN clock_t clock(void) { return now() / (GIGA / CLOCKS_PER_SEC); }

/* The OpenMP runtime's own would read the host's clock. */
OWN double omp_get_wtime(void) { return now() / (double)GIGA; }
OWN double omp_get_wtime_(void) { return omp_get_wtime(); }

OWN clock_t times(struct tms *out) {
  clock_t ticks = now() / (GIGA / sysconf(_SC_CLK_TCK));
  if (out) *out = (struct tms){.tms_utime = ticks};
  return ticks;
}

OWN int getrusage(__rusage_who_t who, struct rusage *out) {
  memset(out, 0, sizeof *out);
  if (who != RUSAGE_CHILDREN) out->ru_utime = in_micros(now());
  return 0;
}

/* Only the rank's own thread has a virtual clock to advance. In a process, the rank's library has
 * a `nanosleep` that knows of threads and signals. `left` is set if one cuts the sleep short. */
static int sleep_for(uint64_t seconds, uint64_t nanoseconds, struct timespec *left) {
  if (!on_own_thread() || midplane_forked || IN_PROCESS)
    return REAL(nanosleep)(&(struct timespec){seconds + nanoseconds / GIGA, nanoseconds % GIGA}, left);
  midplane_host.sleep(midplane_host.rank, (seconds < GIGA ? seconds : GIGA) * GIGA + nanoseconds);
  return 0;
}

static int is_valid(const struct timespec *time) {
  return time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < GIGA;
}

OWN unsigned sleep(unsigned seconds) {
  struct timespec left;
  return sleep_for(seconds, 0, &left) ? left.tv_sec + (left.tv_nsec >= GIGA / 2) : 0;
}

OWN int usleep(useconds_t micros) { return sleep_for(0, micros * (uint64_t)1000, NULL); }

OWN int nanosleep(const struct timespec *time, struct timespec *left) {
  return is_valid(time) ? sleep_for(time->tv_sec, time->tv_nsec, left) : (errno = EINVAL, -1);
}

OWN int clock_nanosleep(clockid_t id, int flags, const struct timespec *time, struct timespec *left) {
  if (!is_valid(time)) return EINVAL;
  struct timespec from = {0, 0};
  if (flags & TIMER_ABSTIME) clock_gettime(id, &from);
  time_t seconds = time->tv_sec - from.tv_sec;
  long nanoseconds = time->tv_nsec - from.tv_nsec;
  if (nanoseconds < 0) seconds--, nanoseconds += GIGA;
  return seconds >= 0 && sleep_for(seconds, nanoseconds, flags & TIMER_ABSTIME ? NULL : left) ? EINTR : 0;
}

/* With no descriptor to watch, these two are sleeps. */
OWN int select(int count, fd_set *in, fd_set *out, fd_set *other, struct timeval *time) {
  if ((count && (in || out || other)) || !time || time->tv_sec < 0 || time->tv_usec < 0)
    return REAL(select)(count, in, out, other, time);
  return sleep_for(time->tv_sec, time->tv_usec * (uint64_t)1000, NULL);
}

OWN int poll(struct pollfd *fds, nfds_t count, int millis) {
  return count || millis < 0 ? REAL(poll)(fds, count, millis) : sleep_for(0, millis * (uint64_t)1000000, NULL);
}
