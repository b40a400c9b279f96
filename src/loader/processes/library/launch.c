/* Has the system's dynamic linker load a program that midplane's wrappers have built. Such a program
 * is a shared object, which the kernel cannot start by itself. */
#include "library.h"
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>

#include "../start/services.h"

static void put(void *rank, int fd, const char *bytes, size_t count) {
  for (ssize_t done; count && ((done = write(fd, bytes, count)) >= 0 || errno == EINTR);)
    if (done > 0) bytes += done, count -= done;
}

static ssize_t get(void *rank, char *bytes, size_t count) { return read(0, bytes, count); }
static uint64_t now(void *rank) { return midplane_now(); }
static void adopt(void *rank, FILE *stream) {}
static void die(void *rank, int number) { abort(); }

/* The start-up code's constructor takes these. It leaves all else to the C library. */
struct services midplane_services = {.write = put, .read = get, .clock = now, .adopt = adopt, .kill = die};

/* The program calls its own stubs directly, so a preloaded profiling tool would see nothing. The
 * list has `name=offset,` for each stub that a tool replaces, and each becomes a jump to the tool. */
static void divert_stubs(char *base, const char *list) {
  char name[128];
  size_t offset;
  for (int length; sscanf(list, "%127[^=]=%zu,%n", name, &offset, &length) == 2; list += length) {
    struct __attribute__((packed)) {
      char code[6];
      void *target;
    } jump = {"\xff\x25", dlsym(RTLD_DEFAULT, name)};
    char *page = (char *)((uintptr_t)(base + offset) & -4096);
    if (!jump.target || mprotect(page, base + offset + sizeof jump - page, PROT_READ | PROT_WRITE | PROT_EXEC))
      midplane_fail("cannot pass a call to the preloaded tool", name);
    memcpy(base + offset, &jump, sizeof jump);
  }
}

/* The arguments are those of the launcher: its own name, the program, and the program's. */
int midplane_launch(int argc, char **argv) {
  static char file[PATH_MAX];
  if (argc < 2 || !realpath(argv[1], file)) midplane_fail("cannot find the program", argc < 2 ? "" : argv[1]);
  midplane_process = LAUNCHED, midplane_file = file;
  program_invocation_name = argv[1], program_invocation_short_name = basename(argv[1]);
  midplane_enable();
  midplane_services.argc = argc - 1, midplane_services.argv = argv + 1;
  midplane_services.number = midplane_mailbox->number;
  void *program = dlopen(file, RTLD_LAZY | RTLD_GLOBAL);
  int (*start)(void) = program ? dlsym(program, "midplane_main") : NULL;
  if (!start) midplane_fail("cannot load the program", dlerror());
  struct link_map *loaded;
  if (getenv("MIDPLANE_DIVERT") && !dlinfo(program, RTLD_DI_LINKMAP, &loaded))
    divert_stubs((char *)loaded->l_addr, getenv("MIDPLANE_DIVERT"));
  return start();
}

/* A program finds its own file through this link, which names the launcher or midplane. */
static const char *own(const char *path) {
  char link[32];
  if (!midplane_file || !path || strncmp(path, "/proc/", 6)) return NULL;
  snprintf(link, sizeof link, "/proc/%d/exe", getpid());
  return strcmp(path, "/proc/self/exe") && strcmp(path, link) ? NULL : midplane_file;
}

ssize_t readlinkat(int folder, const char *path, char *text, size_t room) {
  if (!own(path)) return NEXT(readlinkat)(folder, path, text, room);
  size_t length = strnlen(midplane_file, room);
  return memcpy(text, midplane_file, length), length;
}

ssize_t readlink(const char *path, char *text, size_t room) { return readlinkat(AT_FDCWD, path, text, room); }
ssize_t __readlink_chk(const char *path, char *text, size_t room, size_t size) { return readlink(path, text, room); }

char *realpath(const char *path, char *result) {
  static __typeof__(realpath) *next;
  if (!next) next = dlvsym(RTLD_NEXT, "realpath", "GLIBC_2.3");
  return next(own(path) ? midplane_file : path, result);
}

char *__realpath_chk(const char *path, char *result, size_t size) { return realpath(path, result); }
