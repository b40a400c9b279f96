/* The C library's functions that keep state between calls, over their re-entrant forms. */
#include "start.h"
#include <time.h>

DECLARE_REAL(drand48);
DECLARE_REAL(initstate);
DECLARE_REAL(lrand48);
DECLARE_REAL(mrand48);
DECLARE_REAL(random);
DECLARE_REAL(seed48);
DECLARE_REAL(setstate);
DECLARE_REAL(srand48);
DECLARE_REAL(srandom);

/* Libraries that the system has loaded draw from the C library's generators, which the program seeds. */
#define IF_LAUNCHED(name, ...) if (IS_LAUNCHED) return REAL(name)(__VA_ARGS__)

static struct random_data generator;
static int32_t table[32];
static char *current_table;
static struct drand48_data generator48;
static struct tm calendar;
static char date[64];

static struct random_data *seeded(void) {
  if (!current_table) initstate_r(1, current_table = (char *)table, sizeof table, &generator);
  return &generator;
}

static char *switch_table(char *state) {
  char *old = current_table;
  current_table = state;
  return old;
}

static int32_t draw(void) {
  IF_LAUNCHED(random);
  int32_t value;
  random_r(seeded(), &value);
  return value;
}

OWN long random(void) { return draw(); }
OWN int rand(void) { return draw(); }
OWN void srandom(unsigned seed) { IF_LAUNCHED(srandom, seed); srandom_r(seed, seeded()); }
OWN void srand(unsigned seed) { IF_LAUNCHED(srandom, seed); srandom_r(seed, seeded()); }
OWN char *setstate(char *state) {
  IF_LAUNCHED(setstate, state);
  return setstate_r(state, seeded()) ? NULL : switch_table(state);
}
OWN char *initstate(unsigned seed, char *state, size_t size) {
  IF_LAUNCHED(initstate, seed, state, size);
  return initstate_r(seed, state, size, seeded()) ? NULL : switch_table(state);
}

#define DRAW(type, name) \
  OWN type name(void) { \
    IF_LAUNCHED(name); \
    type value; \
    name##_r(&generator48, &value); \
    return value; \
  }
#define DRAW_FROM(type, name) \
  OWN type name(unsigned short state[3]) { \
    type value; \
    name##_r(state, &generator48, &value); \
    return value; \
  }

DRAW(double, drand48)
DRAW(long, lrand48)
DRAW(long, mrand48)
DRAW_FROM(double, erand48)
DRAW_FROM(long, nrand48)
DRAW_FROM(long, jrand48)
OWN void srand48(long seed) { IF_LAUNCHED(srand48, seed); srand48_r(seed, &generator48); }
OWN void lcong48(unsigned short parameters[7]) { lcong48_r(parameters, &generator48); }
OWN unsigned short *seed48(unsigned short seed[3]) {
  IF_LAUNCHED(seed48, seed);
  seed48_r(seed, &generator48);
  return generator48.__old_x;
}

/* Fortran's RANDOM_NUMBER seeds itself from these. Each rank gets other bytes, the same each run. */
OWN int getentropy(void *bytes, size_t count) {
  static uint64_t drawn;
  for (size_t i = 0; i < count; i++) {
    uint64_t mixed = (((uint64_t)midplane_host.number << 40) + ++drawn) * 0x9e3779b97f4a7c15u;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
    ((unsigned char *)bytes)[i] = (mixed ^ mixed >> 27) * 0x94d049bb133111ebu >> 56;
  }
  return 0;
}

OWN char *strtok(char *text, const char *separators) {
  static char *rest = NULL;
  return text || rest ? strtok_r(text, separators, &rest) : NULL;
}

OWN struct tm *gmtime(const time_t *time) { return gmtime_r(time, &calendar); }
OWN struct tm *localtime(const time_t *time) { return tzset(), localtime_r(time, &calendar); }
OWN char *asctime(const struct tm *time) { return asctime_r(time, date); }
OWN char *ctime(const time_t *time) { return tzset(), ctime_r(time, date); }
