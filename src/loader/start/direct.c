/* Where a program starts when it is run without `midplane run`: it has midplane run it. Nothing
 * need have been relocated at this point, so there is no C library and no pointer in static data. */
#include <sys/syscall.h>

static long call(long number, const void *first, const void *second, const void *third) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
  return number;
}

static void hand_over(int argc, char **argv) {
  static const char advice[] = "this program runs under midplane, which was not found; put it on the PATH\n";
  char **environment = argv + argc + 1, path[4096];
  /* The loader takes the usual spelling for a sign that the program looks for its own file. */
  long length = call(SYS_readlink, "/proc/self/./exe", path, (void *)(sizeof path - 1));
  path[length > 0 ? length : 0] = 0;

  const char *volatile words[argc + 8];
  words[0] = "env", words[1] = "midplane", words[2] = "run", words[3] = "--direct", words[4] = "--";
  words[5] = length > 0 ? path : argv[0];
  words[6] = 0;
  for (long i = 1; i <= argc; i++) words[5 + i] = argv[i];
  call(SYS_execve, MIDPLANE_PATH, (const void *)(words + 1), environment);
  call(SYS_execve, "/usr/bin/env", (const void *)words, environment);
  call(SYS_write, (void *)2, advice, (void *)(sizeof advice - 1));
  call(SYS_exit, (void *)127, 0, 0);
}

/* Hidden, so that the linker makes the call from `_start` a direct one. */
__attribute__((visibility("hidden"))) void __libc_start_main(void *main, int argc, char **argv) {
  hand_over(argc, argv);
}

#ifdef MIDPLANE_EXECUTABLE
/* The system's linker starts an ordinary executable, and must not get to its libraries' constructors. */
__attribute__((used, section(".preinit_array"))) static void (*first)(int, char **) = hand_over;
#endif
