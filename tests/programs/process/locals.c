/* Thread-locals of the program and of a library, on each rank's own thread and on one that it starts.
 * A thread's first use of one comes while values are in registers, which a TLS descriptor must keep. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef LIBRARY
__thread long exported = 1000;
static __thread long first = 10, second = 20;

long step_library(long by) { return (first += by) + (second += by); }
#else
#ifdef ALONE /* One rank without MPI. Its argument is its number. */
#define MPI_Init(argc, argv) (void)0
#define MPI_Comm_rank(comm, rank) (*(rank) = atoi(argv[1]))
#define MPI_Barrier(comm) (void)0
#define MPI_Finalize() 0
#else
#include <mpi.h>
#endif

extern __thread long exported;
long step_library(long by);
/* It is long, so that the C library copies its first value with vector registers. */
static __thread double own[512] = {[0] = 0.5, [511] = 0.25};
static int rank;

__attribute__((noinline)) double mix(double a, double b, double c, long d, long e, long f) {
  own[d & 511] += a;
  exported += e;
  return a + b * own[0] + c * own[511] + d + 3 * e + 7 * f;
}

static void *work(void *result) {
  double sum = mix(rank, 2, 4, 0, rank, 1);
  for (int turn = 0; turn < 20000; turn++) sum += mix(1, 2, 4, turn, 1, turn) + step_library(rank);
  *(double *)result = sum + exported;
  return NULL;
}

int main(int argc, char **argv) {
  double results[3];
  pthread_t thread;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  work(results);
  MPI_Barrier(MPI_COMM_WORLD);
  pthread_create(&thread, NULL, work, results + 1);
  pthread_join(thread, NULL);
  work(results + 2);
  printf("%d %.2f %.2f %.2f\n", rank, results[0], results[1], results[2]);
  return MPI_Finalize();
}
#endif
