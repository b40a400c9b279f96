/* Has the dynamic linker take midplane's libraries for an MPI's, wherever a program looks for them:
 * a run path, or a full path given to dlopen, would win over LD_LIBRARY_PATH. See rtld-audit(7).
 * The linker loads this apart from the program, so it does without a C library. */
#include <stdint.h>
#include <sys/syscall.h>

static int starts(const char *text, const char *start) {
  while (*start && *text == *start) text++, start++;
  return !*start;
}

static void call(long number, long first, const void *second, long third) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
}

unsigned la_version(unsigned version) { return 1; }

const char *la_objsearch(const char *path, uintptr_t *cookie, unsigned stage) {
  static const char advice[] = "midplane: " OPEN_MPI "\n";
  const char *name = path;
  for (const char *at = path; *at; at++)
    if (*at == '/') name = at + 1;
  if (starts(name, "libmpi_abi.so")) return FOLDER "/libmidplane_standard.so";
  /* Cray's has its compiler in its name. */
  const char *version = name;
  while (*version && *version != '.') version++;
  if (starts(name, "libmpi_") && starts(version, ".so.12")) return FOLDER "/libmidplane_mpich.so";
  if (starts(name, "libmpich.so") || starts(name, "libmpi.so.12") || (starts(name, "libmpi.so") && !name[9]))
    return FOLDER "/libmidplane_mpich.so";
  if (starts(name, "libmpi.so.")) call(SYS_write, 2, advice, sizeof advice - 1), call(SYS_exit_group, 2, 0, 0);
  return path;
}
