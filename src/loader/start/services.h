/* What the start-up code is given. */

/* These two mirror `ObjectLayout` in image.rs and `Services` in services.rs. Their layout is part of the
 * name midplane_start_1. An object's addresses count from the start of the rank's image. */
struct object {
  size_t start, end, headers, header_count;
  size_t init, inits, init_count, fini, finis, fini_count;
};

struct services {
  void *rank;
  char *image;
  const struct object *objects; /* each after those that it needs */
  size_t object_count;
  char **argv;
  int argc, number;
  void (*write)(void *rank, int stream, const char *bytes, size_t count);
  ssize_t (*read)(void *rank, char *bytes, size_t count);
  uint64_t (*clock)(void *rank); /* nanoseconds */
  void (*sleep)(void *rank, uint64_t nanoseconds);
  void (*adopt)(void *rank, FILE *stream); /* to be closed after the run */
  void (*kill)(void *rank, int signal);
  void (*quit)(void *rank, int code); /* from another thread than the rank's */
};
