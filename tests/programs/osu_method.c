/* Times one call as `midplane bench --method osu` says it does, with the usual separate
 * buffers: osu_method PATTERN BYTES. Prints the mean over ranks in microseconds,
 * and for a non-blocking call also the time with computing between its start and its wait. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WARM_UPS = 1, ITERATIONS = 10, WINDOW = 64 };

static const char *pattern;
static int rank, size, bytes, peer, *counts, *starts;
static char *out, *in;
static MPI_Comm grid;
static double computing;

static int is(const char *name) { return !strcmp(pattern, name); }

static void stream(int sends, int receives) {
  MPI_Request requests[2 * WINDOW];
  int count = 0;
  for (int i = 0; receives && i < WINDOW; i++)
    MPI_Irecv(in + i * bytes, bytes, MPI_CHAR, peer, 0, MPI_COMM_WORLD, &requests[count++]);
  for (int i = 0; sends && i < WINDOW; i++)
    MPI_Isend(out, bytes, MPI_CHAR, peer, 0, MPI_COMM_WORLD, &requests[count++]);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void call_of_pair(void) {
  MPI_Comm world = MPI_COMM_WORLD;
  int leads = rank < peer;
  if (strstr(pattern, "pingpong")) {
    if (leads) MPI_Send(out, bytes, MPI_CHAR, peer, 0, world);
    MPI_Recv(in, bytes, MPI_CHAR, peer, 0, world, MPI_STATUS_IGNORE);
    if (!leads) MPI_Send(out, bytes, MPI_CHAR, peer, 0, world);
  } else if (is("bibandwidth")) {
    stream(1, 1);
  } else {
    stream(leads, !leads);
    if (leads) MPI_Recv(in, 4, MPI_CHAR, peer, 1, world, MPI_STATUS_IGNORE);
    else MPI_Send(out, 4, MPI_CHAR, peer, 1, world);
  }
}

static void collective(void) {
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Datatype t = MPI_CHAR;
  MPI_Request request = MPI_REQUEST_NULL;
  int doubles = bytes / 8;
  if (is("barrier")) MPI_Barrier(world);
  else if (is("bcast")) MPI_Bcast(out, bytes, t, 0, world);
  else if (is("reduce")) MPI_Reduce(out, in, doubles, MPI_DOUBLE, MPI_SUM, 0, world);
  else if (is("allreduce")) MPI_Allreduce(out, in, doubles, MPI_DOUBLE, MPI_SUM, world);
  else if (is("scan")) MPI_Scan(out, in, doubles, MPI_DOUBLE, MPI_SUM, world);
  else if (is("reduce-scatter")) MPI_Reduce_scatter_block(out, in, doubles, MPI_DOUBLE, MPI_SUM, world);
  else if (is("gather")) MPI_Gather(out, bytes, t, in, bytes, t, 0, world);
  else if (is("gatherv")) MPI_Gatherv(out, bytes, t, in, counts, starts, t, 0, world);
  else if (is("scatter")) MPI_Scatter(out, bytes, t, in, bytes, t, 0, world);
  else if (is("scatterv")) MPI_Scatterv(out, counts, starts, t, in, bytes, t, 0, world);
  else if (is("allgather")) MPI_Allgather(out, bytes, t, in, bytes, t, world);
  else if (is("allgatherv")) MPI_Allgatherv(out, bytes, t, in, counts, starts, t, world);
  else if (is("alltoall")) MPI_Alltoall(out, bytes, t, in, bytes, t, world);
  else if (is("alltoallv")) MPI_Alltoallv(out, counts, starts, t, in, counts, starts, t, world);
  else if (is("neighbour-allgather")) MPI_Neighbor_allgather(out, bytes, t, in, bytes, t, grid);
  else if (is("neighbour-alltoall")) MPI_Neighbor_alltoall(out, bytes, t, in, bytes, t, grid);
  else if (is("ibcast")) MPI_Ibcast(out, bytes, t, 0, world, &request);
  else if (is("iallreduce")) MPI_Iallreduce(out, in, doubles, MPI_DOUBLE, MPI_SUM, world, &request);
  else if (is("ialltoall")) MPI_Ialltoall(out, bytes, t, in, bytes, t, world, &request);
  else MPI_Abort(world, 2);
  if (request == MPI_REQUEST_NULL) return;
  if (computing > 0) nanosleep(&(struct timespec){0, computing * 1e9}, NULL);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static double time_collective(void) {
  double sum = 0;
  for (int i = -WARM_UPS; i < ITERATIONS; i++) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    collective();
    if (i >= 0) sum += MPI_Wtime() - start;
  }
  return sum / ITERATIONS;
}

static double time_pair(void) {
  double start = 0;
  for (int i = -WARM_UPS; i < ITERATIONS; i++) {
    if (i == 0) start = MPI_Wtime();
    call_of_pair();
  }
  return (MPI_Wtime() - start) / ITERATIONS / (strstr(pattern, "pingpong") ? 2 : WINDOW);
}

static void print_mean(double seconds, int ranks) {
  double sum;
  MPI_Reduce(&seconds, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%.6f\n", 1e6 * sum / ranks);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  pattern = argv[1], bytes = atoi(argv[2]);
  out = calloc(size + WINDOW, bytes + 4), in = calloc(size + WINDOW, bytes + 4);
  counts = malloc(size * sizeof(int)), starts = malloc(size * sizeof(int));
  for (int i = 0; i < size; i++) counts[i] = bytes, starts[i] = i * bytes;
  if (strstr(pattern, "neighbour"))
    MPI_Cart_create(MPI_COMM_WORLD, 3, (int[]){2, 2, 2}, (int[]){1, 1, 1}, 0, &grid);

  int pairs = is("multi-pingpong") || is("message-rate") ? size / 2 : 0;
  if (is("pingpong") || strstr(pattern, "bandwidth")) pairs = 1;
  if (pairs > 0) {
    peer = (rank + pairs) % (2 * pairs);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = rank < 2 * pairs ? time_pair() : 0;
    MPI_Barrier(MPI_COMM_WORLD);
    print_mean(rank < pairs ? seconds : 0, pairs);
  } else {
    double alone = time_collective();
    computing = alone;
    double overall = pattern[0] == 'i' ? time_collective() : 0;
    MPI_Barrier(MPI_COMM_WORLD);
    print_mean(alone, size);
    if (overall > 0) print_mean(overall, size);
  }
  return MPI_Finalize();
}
