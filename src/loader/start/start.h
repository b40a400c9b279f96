/* What the start-up code shares. It is linked into every program, so each rank has a copy of its
 * variables. It stands in for the parts of the C library that belong to a process. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Marks a stand-in for a name of the C library. It is weak, so a program's own definition wins. */
#define EXPORTED __attribute__((weak))
/* A closed program has no private library that could call one, so the linker may drop those that it
 * does not use. Only the unwinder's stay, since the compiler adds that library by itself. */
#ifdef MIDPLANE_CLOSED
#define OWN __attribute__((weak, visibility("hidden")))
#else
#define OWN EXPORTED
#endif
#define HIDDEN __attribute__((visibility("hidden")))
/* The loader binds midplane_real_X to the C library's X. */
#define DECLARE_REAL(name) extern __typeof__(name) midplane_real_##name __attribute__((weak))
#define REAL(name) midplane_real_##name

/* Only a rank in a process of its own has this. It is 1 in an image there, and 2 if the system's
 * dynamic linker has loaded the program. Such a rank needs fewer stand-ins, or none. */
extern const int midplane_process __attribute__((weak));
#define IN_PROCESS (&midplane_process != NULL)
#define IS_LAUNCHED (IN_PROCESS && midplane_process == 2)

#include "services.h"

extern HIDDEN struct services midplane_host;
extern HIDDEN pthread_t midplane_thread;
extern HIDDEN int midplane_forked;
extern HIDDEN const char *midplane_name;

HIDDEN void midplane_open_streams(void);
HIDDEN void midplane_close_files(void);

static inline int on_own_thread(void) { return pthread_equal(pthread_self(), midplane_thread); }

/* For the lists that a rank's threads share. They are held for a few instructions. */
static inline void lock(char *flag) {
  while (__atomic_test_and_set(flag, __ATOMIC_ACQUIRE)) sched_yield();
}
static inline void unlock(char *flag) { __atomic_clear(flag, __ATOMIC_RELEASE); }
