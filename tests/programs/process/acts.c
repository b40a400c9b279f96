/* Does what its first argument names. */
#include <assert.h>
#include <err.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int rank, size;

static void others(void) { MPI_Barrier(MPI_COMM_WORLD); }
static void handler(void) { printf("handler %d\n", rank); }

static long on_the_stack(long bytes) {
  volatile char array[bytes];
  for (long i = 0; i < bytes; i += 1000) array[i] = rank + 1;
  others();
  long sum = 0;
  for (long i = 0; i < bytes; i += 1000) sum += array[i];
  return sum;
}

static void fail(const char *how) {
  volatile int zero = 0, one = 1;
  char *volatile nowhere = NULL;
  if (!strcmp(how, "null")) *nowhere = 1;
  if (!strcmp(how, "divide")) zero = one / zero;
  if (!strcmp(how, "library")) zero = strlen(nowhere);
  if (!strcmp(how, "buffer")) MPI_Send(nowhere + (1 << 20), 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  if (!strcmp(how, "abort")) abort();
  if (!strcmp(how, "assert")) assert(rank == 0);
  if (!strcmp(how, "raise")) raise(SIGUSR1);
  if (!strcmp(how, "mpi_abort")) MPI_Abort(MPI_COMM_WORLD, 7);
  if (!strcmp(how, "exit")) exit(5);
  if (!strcmp(how, "errx")) errx(6, "no %s", "good");
}

static void clocks(void) {
  struct timeval day[2];
  struct timespec steady[2];
  struct rusage usage;
  gettimeofday(&day[0], NULL), clock_gettime(CLOCK_MONOTONIC, &steady[0]);
  time_t seconds = time(NULL);
  sleep(1000), usleep(250000), nanosleep(&(struct timespec){0, 500000000}, NULL);
  gettimeofday(&day[1], NULL), clock_gettime(CLOCK_MONOTONIC, &steady[1]);
  getrusage(RUSAGE_SELF, &usage);
  printf("%.3f %.3f %.3f %.3f %ld %ld\n", MPI_Wtime(),
         day[1].tv_sec - day[0].tv_sec + (day[1].tv_usec - day[0].tv_usec) * 1e-6,
         steady[1].tv_sec - steady[0].tv_sec + (steady[1].tv_nsec - steady[0].tv_nsec) * 1e-9,
         (double)clock() / CLOCKS_PER_SEC, (long)(time(NULL) - seconds), (long)usage.ru_utime.tv_sec);
  for (clock_t start = clock(); clock() - start < 100;) continue;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char *act = argv[1];
  if (!strcmp(act, "hello")) printf("%d of %d%s%s\n", rank, size, argc > 2 ? " " : "", argc > 2 ? argv[2] : "");
  if (!strcmp(act, "clocks")) clocks();
  if (!strcmp(act, "stack")) printf("%ld\n", on_the_stack(atol(argv[2])));
  if (!strcmp(act, "lines")) {
    printf("rank"), others(), fputs(" ", stdout), others(), putchar('0' + rank), others();
    usleep(1000 * (size - rank));
    if (write(1, " ends\n", 6) != 6) abort();
    fprintf(stderr, "error %d\n", rank);
    sleep(1);
    printf("last %d", rank);
  }
  if (!strcmp(act, "input")) {
    int number = -1, found = scanf("%d", &number);
    printf("%d %d %d\n", found, number, getchar());
  }
  if (!strcmp(act, "files")) {
    char name[32];
    sprintf(name, "log%d", rank);
    if (rank == 1 && !freopen(name, "w", stdout)) abort();
    if (rank == 2) fputs("never closed\n", fopen(name, "w"));
    if (rank == 3) fclose(stdout);
    if (rank == 3 && fork() == 0) exit(0);
    if (rank == 3) wait(NULL);
    others();
    if (rank != 3) printf("from %d\n", rank);
  }
  if (!strcmp(act, "fail")) {
    printf("before %d\n", rank);
    others();
    if (rank == 2) fail(argv[2]);
    others();
  }
  if (!strcmp(act, "stream")) {
    /* Goes on until whoever reads the line has made a file. */
    others();
    if (rank == 1) puts("waiting");
    while (rank == 0 && access("seen", F_OK)) usleep(1000);
  }
  if (!strcmp(act, "compute")) {
    double start = MPI_Wtime();
    for (volatile int i = 0; i < 5000000; i++) continue;
    printf("%.9f\n", MPI_Wtime() - start);
  }
  MPI_Finalize();
  if (!strcmp(act, "exit")) {
    atexit(handler);
    if (rank == 0) _exit(0);
    if (rank == 1) exit(3);
    sleep(1);
    printf("still here %d\n", rank);
    return rank == 2 ? 4 : 0;
  }
  return 0;
}
