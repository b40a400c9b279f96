/* A rank from its constructors to its exit. This file has no unwind tables, so an exception that
 * nothing catches stops here and ends in std::terminate. */
#include "start.h"
#include <assert.h>
#include <setjmp.h>
#include <signal.h>

int __cxa_atexit(void (*)(void *), void *, void *);
int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);

DECLARE_REAL(__cxa_atexit);
DECLARE_REAL(__cxa_thread_atexit_impl);
DECLARE_REAL(_exit);
DECLARE_REAL(exit);
DECLARE_REAL(fork);
DECLARE_REAL(getenv);
DECLARE_REAL(getpid);
DECLARE_REAL(kill);
DECLARE_REAL(on_exit);
DECLARE_REAL(raise);
DECLARE_REAL(sigaction);

/* Above every real process number, and the same in every run. */
#define FIRST_PID (1 << 22)

struct services midplane_host;
pthread_t midplane_thread;
int midplane_forked;
const char *midplane_name;

#ifdef MIDPLANE_CLOSED
/* Tells the loader that most stand-ins are missing. */
const char midplane_closed = 1;
#endif

extern int main(int, char **, char **);
void midplane_leave(void) __attribute__((noreturn));

struct handler {
  struct handler *next;
  void (*plain)(void *);
  void (*with_status)(int, void *);
  void *argument;
};

static jmp_buf exit_point;
static int status, destructed, has_finished;
static struct handler *handlers, *thread_handlers;
static char handlers_lock;
static struct sigaction *actions;

static void construct(const struct object *object) {
  typedef void (*init)(int, char **, char **);
  struct services *host = &midplane_host;
  if (object->init) ((init)(host->image + object->init))(host->argc, host->argv, environ);
  for (size_t i = 0; i < object->init_count; i++)
    ((init *)(host->image + object->inits))[i](host->argc, host->argv, environ);
}

static void destruct(const struct object *object) {
  typedef void (*fini)(void);
  for (size_t i = object->fini_count; i--;) ((fini *)(midplane_host.image + object->finis))[i]();
  if (object->fini) ((fini)(midplane_host.image + object->fini))();
}

static void take(const struct services *host) {
  midplane_host = *host;
  midplane_thread = pthread_self();
  midplane_name = basename(host->argv[0]);
}

static void finish(int code, void *unused);

int midplane_start_1(const struct services *host) {
  take(host);
  /* A library of the system's calls the C library's own `exit`. */
  if (IN_PROCESS) REAL(on_exit)(finish, NULL);
  if (!_setjmp(exit_point)) {
    midplane_open_streams();
    for (size_t i = 0; i < host->object_count; i++) construct(&host->objects[i]);
    errno = 0;
    exit(main(host->argc, host->argv, environ));
  }
  midplane_close_files();
  return status;
}

/* These two start a program that the system's dynamic linker loads: see processes/library/launch.c. */

extern const struct services midplane_services __attribute__((weak));

static __attribute__((constructor(101))) void before_constructors(void) {
  if (IS_LAUNCHED) take(&midplane_services), midplane_open_streams();
}

int midplane_main(void) { return main(midplane_host.argc, midplane_host.argv, environ); }

/* In a callback, the loader's longjmp first unwinds the MPI call around it: see jump.rs. */
void midplane_leave(void) { _longjmp(exit_point, 1); }

static int add_handler(struct handler **list, struct handler handler) {
  struct handler *kept = malloc(sizeof *kept);
  if (!kept) return -1;
  lock(&handlers_lock);
  *kept = handler;
  kept->next = *list;
  *list = kept;
  unlock(&handlers_lock);
  return 0;
}

static void run_handlers(struct handler **list, int code) {
  while (*list) {
    struct handler handler = **list;
    free(*list);
    *list = handler.next;
    if (handler.plain) handler.plain(handler.argument);
    else handler.with_status(code, handler.argument);
  }
}

OWN int __cxa_atexit(void (*function)(void *), void *argument, void *object) {
  if (IS_LAUNCHED) return REAL(__cxa_atexit)(function, argument, object);
  return add_handler(&handlers, (struct handler){.plain = function, .argument = argument});
}

OWN int on_exit(void (*function)(int, void *), void *argument) {
  if (IS_LAUNCHED) return REAL(on_exit)(function, argument);
  return add_handler(&handlers, (struct handler){.with_status = function, .argument = argument});
}

/* Another thread may outlive the image, so its destructors are left out. */
OWN int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *object) {
  struct handler handler = {.plain = function, .argument = argument};
  if (!IS_LAUNCHED && on_own_thread()) return add_handler(&thread_handlers, handler);
  return IN_PROCESS ? REAL(__cxa_thread_atexit_impl)(function, argument, object) : 0;
}

OWN void __cxa_finalize(void *object) {}

OWN void _exit(int code) {
  if (midplane_forked || IS_LAUNCHED) REAL(_exit)(code);
  has_finished = 1;
  if (!on_own_thread()) midplane_host.quit(midplane_host.rank, code);
  status = code & 255;
  midplane_leave();
}

OWN void _Exit(int code) { _exit(code); }
OWN void quick_exit(int code) { _exit(code); }

static void finish(int code, void *unused) {
  if (has_finished) return;
  run_handlers(&thread_handlers, code);
  run_handlers(&handlers, code);
  if (!destructed++)
    for (size_t i = midplane_host.object_count; i--;) destruct(&midplane_host.objects[i]);
}

OWN void exit(int code) {
  if (IS_LAUNCHED) REAL(exit)(code);
  if (on_own_thread() || IN_PROCESS) finish(code, NULL);
  if (midplane_forked) midplane_close_files();
  _exit(code);
}

OWN pid_t fork(void) {
  pid_t child = REAL(fork)();
  if (child == 0) midplane_forked = 1;
  return child;
}

OWN pid_t getpid(void) { return IN_PROCESS ? REAL(getpid)() : FIRST_PID + midplane_host.number; }

/* The host's signals belong to all ranks, so a handler gets only those that its rank raises. */
OWN int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  if (number < 1 || number >= NSIG) return errno = EINVAL, -1;
  if (!actions && !(actions = calloc(NSIG, sizeof *actions))) return -1;
  if (IN_PROCESS) return REAL(sigaction)(number, action, old);
  struct sigaction before = actions[number];
  if (action) actions[number] = *action;
  if (old) *old = before;
  return 0;
}

OWN sighandler_t signal(int number, sighandler_t handler) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
  return sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

OWN sighandler_t __sysv_signal(int number, sighandler_t handler) { return signal(number, handler); }

static __attribute__((noreturn)) void die(int number) {
  if (!midplane_forked) midplane_host.kill(midplane_host.rank, number);
  REAL(_exit)(128 + number);
  __builtin_unreachable();
}

OWN int raise(int number) {
  struct sigaction action;
  if (IN_PROCESS) return REAL(raise)(number);
  if (number == 0) return 0;
  if (sigaction(number, NULL, &action)) return -1;
  if (action.sa_handler == SIG_IGN) return 0;
  if (action.sa_handler == SIG_DFL) {
    if (number == SIGCHLD || number == SIGCONT || number == SIGURG || number == SIGWINCH) return 0;
    die(number);
  }
  siginfo_t info = {.si_signo = number};
  if (action.sa_flags & SA_SIGINFO) action.sa_sigaction(number, &info, NULL);
  else action.sa_handler(number);
  return 0;
}

OWN int kill(pid_t pid, int number) {
  return !IN_PROCESS && pid == getpid() ? raise(number) : REAL(kill)(pid, number);
}

EXPORTED void abort(void) { die(SIGABRT); }

OWN void __assert_fail(const char *claim, const char *file, unsigned line, const char *function) {
  fprintf(stderr, "%s: %s:%u: %s: Assertion `%s' failed.\n", midplane_name, file, line,
          function ? function : "?", claim);
  die(SIGABRT);
}

/* Fortran would hold its lines back when the output is a file, and so change their order. */
OWN char *getenv(const char *name) {
  return strcmp(name, "GFORTRAN_UNBUFFERED_PRECONNECTED") ? REAL(getenv)(name) : "y";
}

/* The C library's own would print to the host's stream, and end every rank. */
static void print_warning(int with_errno, const char *format, va_list list) {
  int number = errno;
  fprintf(stderr, "%s: ", midplane_name);
  if (format) vfprintf(stderr, format, list);
  if (with_errno) fprintf(stderr, "%s%s", format ? ": " : "", strerror(number));
  fputc('\n', stderr);
}

#define PRINT_WARNING(with_errno) \
  va_list list; \
  va_start(list, format); \
  print_warning(with_errno, format, list); \
  va_end(list)

OWN void warn(const char *format, ...) { PRINT_WARNING(1); }
OWN void warnx(const char *format, ...) { PRINT_WARNING(0); }
OWN void err(int code, const char *format, ...) { PRINT_WARNING(1); exit(code); }
OWN void errx(int code, const char *format, ...) { PRINT_WARNING(0); exit(code); }
