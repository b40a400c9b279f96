/* What the system's dynamic linker would do for a program: thread-locals, and telling the
 * unwinder where code lies. Fibers share a thread, so the rank's own values live in its image. */
#include "start.h"
#include <dlfcn.h>
#include <link.h>

struct variable;
void *__tls_get_addr(const struct variable *);

DECLARE_REAL(__tls_get_addr);
DECLARE_REAL(dl_iterate_phdr);
DECLARE_REAL(posix_memalign);
DECLARE_REAL(pthread_getspecific);
DECLARE_REAL(pthread_key_create);
DECLARE_REAL(pthread_key_delete);
DECLARE_REAL(pthread_setspecific);

#define KEYS 64

/* A value for each thread. The host has few keys, so one is taken only when a second thread asks. */
struct slot {
  void *own;
  pthread_key_t key;
  int has_key;
};

/* An object's thread-locals. The loader fills in the first five fields. */
struct module {
  char *block;
  const char *initial;
  size_t initial_size, size, alignment;
  struct slot slot;
};

static struct slot keys[KEYS];
static unsigned key_count;
static char keys_lock;

static void *get(struct slot *slot) {
  if (on_own_thread()) return slot->own;
  return __atomic_load_n(&slot->has_key, __ATOMIC_ACQUIRE) ? REAL(pthread_getspecific)(slot->key) : NULL;
}

static int set(struct slot *slot, void *value, void (*destructor)(void *)) {
  if (on_own_thread()) return slot->own = value, 0;
  lock(&keys_lock);
  int error = slot->has_key ? 0 : REAL(pthread_key_create)(&slot->key, destructor);
  __atomic_store_n(&slot->has_key, !error, __ATOMIC_RELEASE);
  unlock(&keys_lock);
  return error ? error : REAL(pthread_setspecific)(slot->key, value);
}

/* In a process the keys are the C library's. An image there still keeps its own thread's first
 * values, so that they cost what they do on the other carriers. */
static int is_real(pthread_key_t key) { return key >= KEYS ? IN_PROCESS : IS_LAUNCHED; }

OWN int pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
  if (IN_PROCESS) {
    int error = REAL(pthread_key_create)(key, destructor);
    if (!error && !is_real(*key)) keys[*key] = (struct slot){NULL, *key, 1};
    return error;
  }
  *key = __atomic_fetch_add(&key_count, 1, __ATOMIC_RELAXED);
  return *key < KEYS ? 0 : EAGAIN;
}

OWN int pthread_key_delete(pthread_key_t key) {
  return IN_PROCESS ? REAL(pthread_key_delete)(key) : key < KEYS ? 0 : EINVAL;
}

OWN void *pthread_getspecific(pthread_key_t key) {
  return is_real(key) ? REAL(pthread_getspecific)(key) : key < KEYS ? get(&keys[key]) : NULL;
}

OWN int pthread_setspecific(pthread_key_t key, const void *value) {
  if (is_real(key)) return REAL(pthread_setspecific)(key, value);
  return key < KEYS ? set(&keys[key], (void *)value, NULL) : EINVAL;
}

struct variable {
  struct module *module;
  size_t offset;
};

/* Its address, or NULL before the thread's first use of its module. For descriptor.c, which counts
 * on it to touch no vector register. */
HIDDEN void *midplane_tls_find(const struct variable *variable) {
  char *block = get(&variable->module->slot);
  return block ? block + variable->offset : NULL;
}

HIDDEN void *midplane_tls_address(const struct variable *variable) {
  struct module *module = variable->module;
  char *block = get(&module->slot);
  if (!block) {
    block = module->block;
    if (!on_own_thread()) {
      /* The thread may outlive the rank's own heap. */
      if (REAL(posix_memalign)((void **)&block, module->alignment, module->size)) abort();
      memset(block, 0, module->size);
    }
    memcpy(block, module->initial, module->initial_size);
    if (set(&module->slot, block, free)) abort();
  }
  return block + variable->offset;
}

/* Some compilers call this without aligning the stack. */
__attribute__((force_align_arg_pointer, flatten)) void *__tls_get_addr(const struct variable *variable) {
  if (IS_LAUNCHED) return REAL(__tls_get_addr)(variable);
  return midplane_tls_address(variable);
}

static const ElfW(Phdr) *headers(const struct object *object) {
  return (const ElfW(Phdr) *)(midplane_host.image + object->headers);
}

EXPORTED int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data) {
  for (size_t i = 0; i < midplane_host.object_count; i++) {
    const struct object *object = &midplane_host.objects[i];
    struct dl_phdr_info info = {.dlpi_addr = (uintptr_t)midplane_host.image + object->start, .dlpi_name = "",
                                .dlpi_phdr = headers(object), .dlpi_phnum = object->header_count};
    int result = visit(&info, offsetof(struct dl_phdr_info, dlpi_adds), data);
    if (result) return result;
  }
  return REAL(dl_iterate_phdr)(visit, data);
}

#ifdef DLFO_EH_SEGMENT_TYPE
DECLARE_REAL(_dl_find_object);

EXPORTED int _dl_find_object(void *address, struct dl_find_object *found) {
  for (size_t i = 0; i < midplane_host.object_count; i++) {
    const struct object *object = &midplane_host.objects[i];
    char *start = midplane_host.image + object->start, *end = midplane_host.image + object->end;
    if ((char *)address < start || (char *)address >= end) continue;
    *found = (struct dl_find_object){.dlfo_map_start = start, .dlfo_map_end = end};
    for (size_t k = 0; k < object->header_count; k++)
      if (headers(object)[k].p_type == PT_GNU_EH_FRAME) found->dlfo_eh_frame = start + headers(object)[k].p_vaddr;
    return 0;
  }
  return REAL(_dl_find_object)(address, found);
}
#endif
