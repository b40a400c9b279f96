/* A rank's standard streams. They have no buffers here: the host gathers whole lines. */
#include "start.h"
#include <fcntl.h>
#include <sys/uio.h>

DECLARE_REAL(close);
DECLARE_REAL(dup);
DECLARE_REAL(dup2);
DECLARE_REAL(fclose);
DECLARE_REAL(fdopen);
DECLARE_REAL(fileno);
DECLARE_REAL(fopen);
DECLARE_REAL(freopen);
DECLARE_REAL(lseek);
DECLARE_REAL(read);
DECLARE_REAL(setvbuf);
DECLARE_REAL(write);
DECLARE_REAL(writev);
extern int __isoc99_vfscanf(FILE *, const char *, va_list);
extern int __isoc23_vfscanf(FILE *, const char *, va_list) __attribute__((weak));
extern int plain_vfscanf(FILE *, const char *, va_list) __asm__("vfscanf");

extern FILE **midplane_streams[3] __attribute__((weak));

OWN FILE *stdin, *stdout, *stderr;

static FILE *standard[3];
/* The host's descriptor that the rank has put in the place of each, or 0. */
static int redirected[3];
/* The last copy that `dup` made of each, which `dup2` can put back. */
static int saved[3];

/* What the rank has opened, to be closed when it ends. */
static struct opened {
  struct opened *next;
  FILE *file;
} *opened;
static char opened_lock;

static int is_standard(int fd) { return fd >= 0 && fd <= 2 && !midplane_forked; }

/* A process has descriptors and streams of its own. */
static int is_emulated(int fd) { return is_standard(fd) && !IN_PROCESS; }

static int number_of(FILE *file) {
  for (int fd = 0; fd < 3; fd++)
    if (file == standard[fd]) return fd;
  return -1;
}

static ssize_t put(void *cookie, const char *bytes, size_t count) {
  int fd = (intptr_t)cookie;
  if (!is_standard(fd) || fd == 0) return REAL(write)(fd, bytes, count);
  if (redirected[fd]) return REAL(write)(redirected[fd], bytes, count);
  midplane_host.write(midplane_host.rank, fd, bytes, count);
  return count;
}

static ssize_t get(void *cookie, char *bytes, size_t count) {
  int fd = (intptr_t)cookie;
  if (!is_standard(fd) || fd != 0) return REAL(read)(fd, bytes, count);
  if (redirected[0]) return REAL(read)(redirected[0], bytes, count);
  return midplane_host.read(midplane_host.rank, bytes, count);
}

void midplane_open_streams(void) {
  for (intptr_t fd = 0; fd < 3; fd++) {
    cookie_io_functions_t functions = {.read = get, .write = put};
    standard[fd] = fopencookie((void *)fd, fd ? "w" : "r", functions);
    if (!standard[fd]) abort();
    if (fd) REAL(setvbuf)(standard[fd], NULL, _IONBF, 0);
    midplane_host.adopt(midplane_host.rank, standard[fd]);
  }
  stdin = standard[0], stdout = standard[1], stderr = standard[2];
  if (IN_PROCESS) stdin = *midplane_streams[0], stdout = *midplane_streams[1], stderr = *midplane_streams[2];
}

static void redirect(int fd, int to) {
  if (redirected[fd]) REAL(close)(redirected[fd]);
  redirected[fd] = to;
}

void midplane_close_files(void) {
  while (opened) fclose(opened->file);
  for (int fd = 0; fd < 3; fd++) redirect(fd, 0);
}

OWN ssize_t write(int fd, const void *bytes, size_t count) {
  return put((void *)(intptr_t)fd, bytes, count);
}

OWN ssize_t read(int fd, void *bytes, size_t count) { return get((void *)(intptr_t)fd, bytes, count); }
OWN ssize_t __read_chk(int fd, void *bytes, size_t count, size_t room) {
  if (count > room) abort();
  return read(fd, bytes, count);
}

OWN ssize_t writev(int fd, const struct iovec *parts, int count) {
  if (!is_standard(fd)) return REAL(writev)(fd, parts, count);
  if (redirected[fd]) return REAL(writev)(redirected[fd], parts, count);
  ssize_t total = 0;
  for (int i = 0; i < count; i++) total += write(fd, parts[i].iov_base, parts[i].iov_len);
  return total;
}

OWN off_t lseek(int fd, off_t offset, int from) {
  if (is_emulated(fd) && !redirected[fd]) return errno = ESPIPE, -1;
  return REAL(lseek)(is_emulated(fd) ? redirected[fd] : fd, offset, from);
}
OWN off64_t lseek64(int fd, off64_t offset, int from) { return lseek(fd, offset, from); }

OWN int close(int fd) {
  for (int i = 0; i < 3; i++)
    if (saved[i] == fd) saved[i] = 0;
  return is_emulated(fd) ? 0 : REAL(close)(fd);
}

OWN int dup(int fd) {
  if (!is_emulated(fd)) return REAL(dup)(fd);
  return redirected[fd] ? REAL(dup)(redirected[fd]) : (saved[fd] = REAL(dup)(fd));
}

OWN int dup2(int from, int to) {
  if (!is_emulated(to)) return REAL(dup2)(from, to);
  if (from == to) return to;
  if (is_standard(from) && redirected[from]) from = redirected[from];
  int copy = from && from == saved[to] ? 0 : fcntl(from, F_DUPFD_CLOEXEC, 3);
  if (copy < 0) return -1;
  redirect(to, copy);
  return to;
}

static FILE *keep(FILE *file) {
  struct opened *entry = file ? malloc(sizeof *entry) : NULL;
  if (entry) {
    lock(&opened_lock);
    *entry = (struct opened){opened, file};
    opened = entry;
    unlock(&opened_lock);
  }
  return file;
}

static void forget(FILE *file) {
  lock(&opened_lock);
  struct opened **link = &opened;
  while (*link && (*link)->file != file) link = &(*link)->next;
  struct opened *entry = *link;
  if (entry) *link = entry->next;
  unlock(&opened_lock);
  free(entry);
}

OWN FILE *fopen(const char *path, const char *mode) {
  static const char names[][12] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
  for (int fd = 0; fd < 3; fd++)
    if (path && is_emulated(fd) && !strcmp(path, names[fd])) return standard[fd];
  return keep(REAL(fopen)(path, mode));
}
OWN FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }

OWN FILE *fdopen(int fd, const char *mode) {
  return is_emulated(fd) ? standard[fd] : keep(REAL(fdopen)(fd, mode));
}

OWN int fclose(FILE *file) {
  if (number_of(file) >= 0) return 0;
  if (IN_PROCESS && (file == stdin || file == stdout || file == stderr)) return REAL(fclose)(file);
  forget(file);
  return REAL(fclose)(file);
}

OWN FILE *freopen(const char *path, const char *mode, FILE *file) {
  int fd = number_of(file);
  if (fd < 0) return REAL(freopen)(path, mode, file);
  if (!path) return file;
  FILE *other = REAL(fopen)(path, mode);
  if (!other) return NULL;
  int result = dup2(REAL(fileno)(other), fd);
  REAL(fclose)(other);
  clearerr(file);
  return result < 0 ? NULL : file;
}
OWN FILE *freopen64(const char *path, const char *mode, FILE *file) { return freopen(path, mode, file); }

OWN int fileno(FILE *file) { return number_of(file) < 0 ? REAL(fileno)(file) : number_of(file); }

OWN int setvbuf(FILE *file, char *buffer, int mode, size_t size) {
  return number_of(file) < 0 ? REAL(setvbuf)(file, buffer, mode, size) : 0;
}
OWN void setbuffer(FILE *file, char *buffer, size_t size) {
  setvbuf(file, buffer, buffer ? _IOFBF : _IONBF, size);
}
OWN void setbuf(FILE *file, char *buffer) { setbuffer(file, buffer, BUFSIZ); }
OWN void setlinebuf(FILE *file) { setvbuf(file, NULL, _IOLBF, 0); }

/* The calls below would use the host's streams without being handed them. */
#define FORWARD(last, call) \
  { \
    va_list list; \
    va_start(list, last); \
    int result = call; \
    va_end(list); \
    return result; \
  }

OWN int vprintf(const char *format, va_list list) { return vfprintf(stdout, format, list); }
OWN int printf(const char *format, ...) FORWARD(format, vfprintf(stdout, format, list))
OWN int __vprintf_chk(int level, const char *format, va_list list) { return vfprintf(stdout, format, list); }
OWN int __printf_chk(int level, const char *format, ...) FORWARD(format, vfprintf(stdout, format, list))
OWN int putchar(int c) { return putc(c, stdout); }
OWN int putchar_unlocked(int c) { return putc(c, stdout); }
OWN int puts(const char *text) { return fputs(text, stdout) < 0 ? EOF : putc('\n', stdout); }
OWN int getchar(void) { return getc(stdin); }
OWN int getchar_unlocked(void) { return getc(stdin); }

OWN void perror(const char *text) {
  fprintf(stderr, "%s%s%m\n", text ? text : "", text && *text ? ": " : "");
}

/* <stdio.h> renames scanf by the standard in force, so each name is spelt out. */
#define SCANF(id, prefix, scan) \
  OWN int id##_scanf(const char *format, ...) __asm__(prefix "scanf"); \
  OWN int id##_vscanf(const char *format, va_list list) __asm__(prefix "vscanf"); \
  int id##_scanf(const char *format, ...) FORWARD(format, scan(stdin, format, list)) \
  int id##_vscanf(const char *format, va_list list) { return scan(stdin, format, list); }

SCANF(c89, "", plain_vfscanf)
SCANF(c99, "__isoc99_", __isoc99_vfscanf)
SCANF(c23, "__isoc23_", __isoc23_vfscanf)
