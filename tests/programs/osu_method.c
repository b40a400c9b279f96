/* Times one call as `midplane bench --method osu` says it does, with the usual separate
 * buffers: osu_method PATTERN BYTES [FORM]. Prints the mean over ranks in microseconds,
 * and for a non-blocking call also the time with computing between its start and its wait.
 * The FORM `persistent` makes the pattern's requests once, and `counted` gives a reduce-scatter counts. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WARM_UPS = 1, ITERATIONS = 10, WINDOW = 64 };

static const char *pattern;
static int rank, size, bytes, peer, peers = 1, is_started, is_persistent, is_counted;
static int *counts, *starts, *operands;
static MPI_Aint *addresses;
static MPI_Datatype *types;
static char *out, *in;
static MPI_Comm grid;
static MPI_Win window;
static MPI_Request *requests;
static double computing;

static int is(const char *name) { return !strcmp(pattern, name); }
static int has(const char *part) { return strstr(pattern, part) != NULL; }

/* With the ranks from `peer` on. */
static void stream(int sends, int receives) {
  static int count;
  if (!is_persistent || count == 0) {
    count = 0;
    for (int i = 0; receives && i < peers * WINDOW; i++)
      (is_persistent ? MPI_Recv_init : MPI_Irecv)(in + i * bytes, bytes, MPI_CHAR, peer + i / WINDOW, 0,
                                                  MPI_COMM_WORLD, &requests[count++]);
    for (int i = 0; sends && i < peers * WINDOW; i++)
      (is_persistent ? MPI_Send_init : MPI_Isend)(out, bytes, MPI_CHAR, peer + i / WINDOW, 0, MPI_COMM_WORLD,
                                                  &requests[count++]);
  }
  if (is_persistent) MPI_Startall(count, requests);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void access_window(void) {
  MPI_Datatype t = MPI_UNSIGNED_CHAR;
  for (int i = 0; i < (has("bandwidth") ? WINDOW : 1); i++) {
    if (has("put")) MPI_Put(out, bytes, t, peer, 0, bytes, t, window);
    else if (is("accumulate")) MPI_Accumulate(out, bytes, t, peer, 0, bytes, t, MPI_SUM, window);
    else if (is("get-accumulate")) MPI_Get_accumulate(out, bytes, t, in, bytes, t, peer, 0, bytes, t, MPI_SUM, window);
    else if (is("fetch-and-op")) MPI_Fetch_and_op(out, in, MPI_LONG, peer, 0, MPI_SUM, window);
    else if (is("compare-and-swap")) MPI_Compare_and_swap(out, out + 8, in, MPI_LONG, peer, 0, window);
    else MPI_Get(in + i * bytes, bytes, t, peer, 0, bytes, t, window);
  }
  MPI_Win_flush(peer, window);
}

static void call_of_pair(void) {
  MPI_Comm world = MPI_COMM_WORLD;
  int leads = (rank < peer) != is("fan-in");
  if (window != MPI_WIN_NULL) {
    access_window();
  } else if (has("pingpong")) {
    if (leads) MPI_Send(out, bytes, MPI_CHAR, peer, 0, world);
    MPI_Recv(in, bytes, MPI_CHAR, peer, 0, world, MPI_STATUS_IGNORE);
    if (!leads) MPI_Send(out, bytes, MPI_CHAR, peer, 0, world);
  } else if (is("bibandwidth")) {
    stream(1, 1);
  } else {
    stream(leads, !leads);
    for (int other = peer; other < peer + peers; other++) {
      if (leads) MPI_Recv(in, 4, MPI_CHAR, other, 1, world, MPI_STATUS_IGNORE);
      else MPI_Send(out, 4, MPI_CHAR, other, 1, world);
    }
  }
}

/* If the pattern has that name, makes the call in the pattern's form. */
#define CALL(name, blocking, started, ...)                                           \
  if (!strcmp(pattern + is_started, name)) {                                         \
    if (!is_started) MPI_##blocking(__VA_ARGS__);                                    \
    else if (!is_persistent) MPI_##started(__VA_ARGS__, &request);                   \
    else if (!made++) MPI_##blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &request);   \
  } else

static void collective(void) {
  static MPI_Request request;
  static int made;
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Datatype t = MPI_CHAR;
  int doubles = bytes / 8;
  CALL("barrier", Barrier, Ibarrier, world)
  CALL("bcast", Bcast, Ibcast, out, bytes, t, 0, world)
  CALL("reduce", Reduce, Ireduce, out, in, doubles, MPI_DOUBLE, MPI_SUM, 0, world)
  CALL("allreduce", Allreduce, Iallreduce, out, in, doubles, MPI_DOUBLE, MPI_SUM, world)
  CALL("scan", Scan, Iscan, out, in, doubles, MPI_DOUBLE, MPI_SUM, world)
  CALL(is_counted ? "reduce-scatter" : "", Reduce_scatter, Ireduce_scatter, out, in, operands, MPI_DOUBLE, MPI_SUM, world)
  CALL("reduce-scatter", Reduce_scatter_block, Ireduce_scatter_block, out, in, doubles, MPI_DOUBLE, MPI_SUM, world)
  CALL("gather", Gather, Igather, out, bytes, t, in, bytes, t, 0, world)
  CALL("gatherv", Gatherv, Igatherv, out, bytes, t, in, counts, starts, t, 0, world)
  CALL("scatter", Scatter, Iscatter, out, bytes, t, in, bytes, t, 0, world)
  CALL("scatterv", Scatterv, Iscatterv, out, counts, starts, t, in, bytes, t, 0, world)
  CALL("allgather", Allgather, Iallgather, out, bytes, t, in, bytes, t, world)
  CALL("allgatherv", Allgatherv, Iallgatherv, out, bytes, t, in, counts, starts, t, world)
  CALL("alltoall", Alltoall, Ialltoall, out, bytes, t, in, bytes, t, world)
  CALL("alltoallv", Alltoallv, Ialltoallv, out, counts, starts, t, in, counts, starts, t, world)
  CALL("alltoallw", Alltoallw, Ialltoallw, out, counts, starts, types, in, counts, starts, types, world)
  CALL("neighbour-allgather", Neighbor_allgather, Ineighbor_allgather, out, bytes, t, in, bytes, t, grid)
  CALL("neighbour-allgatherv", Neighbor_allgatherv, Ineighbor_allgatherv, out, bytes, t, in, counts, starts, t, grid)
  CALL("neighbour-alltoall", Neighbor_alltoall, Ineighbor_alltoall, out, bytes, t, in, bytes, t, grid)
  CALL("neighbour-alltoallv", Neighbor_alltoallv, Ineighbor_alltoallv, out, counts, starts, t, in, counts, starts, t, grid)
  CALL("neighbour-alltoallw", Neighbor_alltoallw, Ineighbor_alltoallw, out, counts, addresses, types, in, counts, addresses, types, grid)
  MPI_Abort(world, 2);
  if (!is_started) return;
  if (is_persistent) MPI_Start(&request);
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
  if (window != MPI_WIN_NULL) MPI_Win_lock_all(0, window);
  for (int i = -WARM_UPS; i < ITERATIONS; i++) {
    if (i == 0) start = MPI_Wtime();
    call_of_pair();
  }
  double seconds = (MPI_Wtime() - start) / ITERATIONS;
  if (window != MPI_WIN_NULL) MPI_Win_unlock_all(window);
  return seconds / (has("pingpong") ? 2 : has("bandwidth") || has("rate") || has("fan") ? WINDOW : 1);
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
  pattern = argv[1], bytes = atoi(argv[2]), is_started = pattern[0] == 'i';
  is_persistent = argc > 3 && !strcmp(argv[3], "persistent");
  is_counted = argc > 3 && !strcmp(argv[3], "counted");
  out = calloc(size * WINDOW, bytes + 4), in = calloc(size * WINDOW, bytes + 4);
  counts = malloc(size * sizeof(int)), starts = malloc(size * sizeof(int)), operands = malloc(size * sizeof(int));
  addresses = malloc(size * sizeof *addresses), types = malloc(size * sizeof *types);
  requests = malloc(size * WINDOW * sizeof *requests);
  for (int i = 0; i < size; i++)
    counts[i] = bytes, operands[i] = bytes / 8, addresses[i] = starts[i] = i * bytes, types[i] = MPI_CHAR;
  if (has("neighbour")) MPI_Cart_create(MPI_COMM_WORLD, 3, (int[]){2, 2, 2}, (int[]){1, 1, 1}, 0, &grid);
  window = MPI_WIN_NULL;
  if (has("put") || has("get") || has("accumulate") || has("-and-"))
    MPI_Win_create(calloc(1, bytes), bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);

  int pairs = is("multi-pingpong") || is("message-rate") ? size / 2 : 0;
  if (is("pingpong") || has("bandwidth") || has("fan") || window != MPI_WIN_NULL) pairs = 1;
  if (pairs > 0) {
    int active = window != MPI_WIN_NULL && !has("bibandwidth") ? 1 : 2 * pairs;
    peer = (rank + pairs) % (2 * pairs);
    if (has("fan")) active = size, peer = rank == 0, peers = rank == 0 ? size - 1 : 1;
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = rank < active ? time_pair() : 0;
    MPI_Barrier(MPI_COMM_WORLD);
    print_mean(rank < pairs ? seconds : 0, pairs);
    if (window != MPI_WIN_NULL) MPI_Win_free(&window);
  } else {
    double alone = time_collective();
    computing = alone;
    double overall = is_started ? time_collective() : 0;
    MPI_Barrier(MPI_COMM_WORLD);
    print_mean(alone, size);
    if (overall > 0) print_mean(overall, size);
  }
  return MPI_Finalize();
}
