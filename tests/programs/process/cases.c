/* Kinds of program that have broken other implementations. Each checks itself. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

/* Every call that polls, for a short message and a long one. */
static void polling(void) {
  static int out[50000], in[50000];
  for (int way = 0; way < 8; way++)
    for (int count = 1; count <= 50000; count += 49999) {
      if (rank == size - 1) {
        usleep(100);
        out[count - 1] = way + count;
        MPI_Send(out, count, MPI_INT, 0, way, MPI_COMM_WORLD);
      }
      if (rank == 0) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Message message;
        int done = 0, index, polls = 0;
        if (way > 2) MPI_Irecv(in, count, MPI_INT, size - 1, way, MPI_COMM_WORLD, &request);
        for (; !done; polls++) switch (way) {
            case 0: MPI_Iprobe(size - 1, way, MPI_COMM_WORLD, &done, MPI_STATUS_IGNORE); break;
            case 1: MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &done, MPI_STATUS_IGNORE); break;
            case 2: MPI_Improbe(size - 1, way, MPI_COMM_WORLD, &done, &message, MPI_STATUS_IGNORE); break;
            case 3: MPI_Test(&request, &done, MPI_STATUS_IGNORE); break;
            case 4: MPI_Testall(1, &request, &done, MPI_STATUSES_IGNORE); break;
            case 5: MPI_Testany(1, &request, &index, &done, MPI_STATUS_IGNORE); break;
            case 6: MPI_Testsome(1, &request, &done, &index, MPI_STATUSES_IGNORE); break;
            case 7: MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE); break;
          }
        if (way < 2) MPI_Recv(in, count, MPI_INT, size - 1, way, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (way == 2) MPI_Mrecv(in, count, MPI_INT, &message, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        assert(polls > 1 && in[count - 1] == way + count);
      }
      MPI_Barrier(MPI_COMM_WORLD);
    }
}

/* Every collective that works in place, on a communicator of one rank. */
static void in_place(MPI_Comm comm) {
  int data[3] = {4, 5, 6}, count = 3, zero = 0;
  MPI_Datatype none = MPI_DATATYPE_NULL, type = MPI_INT;
  MPI_Request request;
  MPI_Scatter(data, 3, type, MPI_IN_PLACE, -1, none, 0, comm);
  MPI_Scatterv(data, &count, &zero, type, MPI_IN_PLACE, -1, none, 0, comm);
  MPI_Iscatter(data, 3, type, MPI_IN_PLACE, -1, none, 0, comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Gather(MPI_IN_PLACE, -1, none, data, 3, type, 0, comm);
  MPI_Gatherv(MPI_IN_PLACE, -1, none, data, &count, &zero, type, 0, comm);
  MPI_Allgather(MPI_IN_PLACE, -1, none, data, 3, type, comm);
  MPI_Allgatherv(MPI_IN_PLACE, -1, none, data, &count, &zero, type, comm);
  MPI_Alltoall(MPI_IN_PLACE, -1, none, data, 3, type, comm);
  MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, none, data, &count, &zero, type, comm);
  MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, data, &count, &zero, &type, comm);
  MPI_Reduce(MPI_IN_PLACE, data, 3, type, MPI_SUM, 0, comm);
  MPI_Allreduce(MPI_IN_PLACE, data, 3, type, MPI_SUM, comm);
  MPI_Reduce_scatter(MPI_IN_PLACE, data, &count, type, MPI_SUM, comm);
  MPI_Reduce_scatter_block(MPI_IN_PLACE, data, 3, type, MPI_SUM, comm);
  MPI_Scan(MPI_IN_PLACE, data, 3, type, MPI_SUM, comm);
  assert(data[0] == 4 && data[1] == 5 && data[2] == 6);
}

/* Joins runs of ranks, as (first, last). Any other order than theirs leaves -1. */
static void join(void *left, void *right, int *count, MPI_Datatype *type) {
  int *a = left, *b = right;
  for (int i = 0; i < *count; i++, a += 2, b += 2) b[0] = a[1] + 1 == b[0] ? a[0] : -1;
}

static void in_order(void) {
  static int mine[2 * 5000], all[2 * 5000];
  MPI_Op op;
  MPI_Op_create(join, 0, &op);
  for (int root = 0; root < size; root++)
    for (int count = 1; count <= 5000; count += 4999)
      for (int way = 0; way < 3; way++) {
        for (int i = 0; i < 2 * count; i++) mine[i] = all[i] = rank + i / 2;
        MPI_Request request = MPI_REQUEST_NULL;
        void *from = way == 1 && rank == root ? MPI_IN_PLACE : mine;
        if (way < 2) MPI_Reduce(from, all, count, MPI_2INT, op, root, MPI_COMM_WORLD);
        else MPI_Ireduce(from, all, count, MPI_2INT, op, root, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; rank == root && i < count; i++) assert(all[2 * i] == i && all[2 * i + 1] == size - 1 + i);
      }
  MPI_Op_free(&op);
}

/* 2^29 ints are 2^31 bytes, which an int cannot count. */
static void huge(void) {
  int count = 1 << 29, *data = calloc(count, sizeof *data), step = 1 << 20;
  assert(data);
  for (int i = step - 1; rank == 1 && i < count; i += step) data[i] = i;
  MPI_Bcast(data, count, MPI_INT, 1, MPI_COMM_WORLD);
  for (int i = step - 1; i < count; i += step) assert(data[i] == i && data[i - 1] == 0);
  free(data);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (!strcmp(argv[1], "polling")) polling();
  else if (!strcmp(argv[1], "in_place")) in_place(size == 1 ? MPI_COMM_WORLD : MPI_COMM_SELF);
  else if (!strcmp(argv[1], "in_order")) in_order();
  else if (!strcmp(argv[1], "huge")) huge();
  else abort();
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) puts("ok");
  return MPI_Finalize();
}
