/* Uses the state that a process has to itself, letting the other ranks run between any two uses.
 * With -DALONE it is a plain program that plays rank $RANK, and so the oracle. */
#include <errno.h>
#include <getopt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef ALONE
#define OTHERS()
#else
#include <mpi.h>
#define OTHERS() MPI_Barrier(MPI_COMM_WORLD)
#endif

static int rank, counter = 5, *pointer = &counter;
static __thread int own = 7, zeroed;
static char line[4000];
double large[1 << 17];

#define SAY(...) sprintf(line + strlen(line), __VA_ARGS__)

static int calls(void) {
  static int count;
  return ++count;
}

static void *second_thread(void *key) {
  own += 100;
  return (void *)(long)(own + zeroed + (pthread_getspecific(*(pthread_key_t *)key) != NULL));
}

static void handler(void) { SAY(" handler"); }
__attribute__((constructor)) static void first(void) { counter *= 2; }
__attribute__((destructor)) static void last(void) { printf("%d:%s\n", rank, line); }

static void options(int argc, char **argv) {
  static int flag;
  static const struct option names[] = {
      {"size", required_argument, 0, 's'}, {"silent", no_argument, &flag, 9},
      {"colour", optional_argument, 0, 'c'}, {0}};
  const char *letters = getenv("LETTERS");
  int style = atoi(getenv("STYLE")), index = -1;
  opterr = 0;
  for (;;) {
    int found = style == 0   ? getopt(argc, argv, letters)
                : style == 1 ? getopt_long(argc, argv, letters, names, &index)
                             : getopt_long_only(argc, argv, letters, names, &index);
    OTHERS();
    if (found == -1) break;
    SAY(" (%d %s %d %d %d)", found, optarg ? optarg : "-", optind, index, flag);
    if (found == '?' || found == ':') SAY("%d", optopt);
  }
  SAY(" from %d of", optind);
  for (int i = 1; i < argc; i++) SAY(" %s", argv[i]);
}

int main(int argc, char **argv) {
#ifdef ALONE
  rank = atoi(getenv("RANK"));
#else
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
  options(argc, argv);
  atexit(handler);
  pthread_key_t key;
  pthread_key_create(&key, NULL);
  pthread_setspecific(key, &rank);
  *pointer += rank, own += rank, zeroed += rank, large[100000] += rank, argv[1][0] += rank;
  char text[32];
  sprintf(text, "a%d,b%d,c%d", rank, rank, rank);
  SAY(" %d %s", rand(), strtok(text, ","));
  srand(rank + 2), srand48(rank);
  time_t day = 86400 * rank;
  struct tm *date = gmtime(&day);
  for (int i = 0; i < 2; i++) {
    errno = 10 + rank;
    OTHERS();
    SAY(" errno=%d", errno);
    SAY(" %d %s", rand(), strtok(NULL, ","));
    SAY(" %ld %.9f %d", random(), drand48(), calls());
  }
  pthread_t thread;
  void *result;
  pthread_create(&thread, NULL, second_thread, &key);
  pthread_join(thread, &result);
  SAY(" %d %d %d %.0f %s %d", counter, own, zeroed, large[100000], argv[1], date->tm_mday);
  SAY(" %ld %d", (long)result, *(int *)pthread_getspecific(key));
#ifndef ALONE
  MPI_Finalize();
#endif
  exit(0);
}
