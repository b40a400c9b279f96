/* Two ranks make the mistake that the first argument names. With a second argument they do the
 * nearest thing that is right. A comment marks each line that a finding must name. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LONG 100000

static int rank, wrong, small[8], large[LONG];
static MPI_Request requests[2];

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
  (void)in, (void)inout, (void)count, (void)type;
}

static void tag(void) {
  if (rank == 0) MPI_Send(small, 1, MPI_INT, 1, 7, WORLD);
  if (rank == 1) MPI_Recv(small, 1, MPI_INT, 0, 7 + wrong, WORLD, MPI_STATUS_IGNORE); /* tag */
}

static void argument(void) {
  MPI_Bcast(small, 1, MPI_INT, 1 + wrong, WORLD); /* argument */
}

/* The two sides describe the same values in different ways, but for the mistake in the last. */
static void types(void) {
  struct { int i[2]; float f; } data[2] = {0};
  MPI_Datatype type, kinds[] = {MPI_INT, MPI_FLOAT, MPI_INT, wrong ? MPI_INT : MPI_FLOAT};
  MPI_Type_create_struct(2 + 2 * rank, (int[]){2, 1, 2, 1}, (MPI_Aint[]){0, 8, 12, 20}, kinds, &type);
  MPI_Type_commit(&type);
  if (rank == 0) MPI_Send(data, 2, type, 1, 0, WORLD);
  if (rank == 1) MPI_Recv(data, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE); /* types */
  MPI_Type_free(&type);
}

static void collective(void) {
  MPI_Datatype type = rank == 0 ? MPI_INT : wrong ? MPI_DOUBLE : MPI_2INT;
  MPI_Bcast(small, 2 - rank, type, 0, WORLD); /* collective */
}

static void sending(void) {
  if (rank == 1) MPI_Recv(large, LONG, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
  if (rank == 1) return;
  MPI_Isend(large, LONG, MPI_INT, 1, 0, WORLD, requests); /* sending */
  large[LONG / 2] = wrong;
  MPI_Wait(requests, MPI_STATUS_IGNORE);
}

/* The data lands while the receiver polls or sleeps, which is no write of the program's. */
static void receiving(void) {
  memset(large, rank, sizeof large);
  if (rank == 0) MPI_Send(large, LONG, MPI_INT, 1, 0, WORLD);
  if (rank == 0) return;
  MPI_Irecv(large, LONG, MPI_INT, 0, 0, WORLD, requests); /* receiving */
  large[LONG - 1] += wrong;
  for (int done = 0; !done; usleep(100)) MPI_Test(requests, &done, MPI_STATUS_IGNORE);
}

static void reducing(void) {
  small[0] = rank + 1;
  MPI_Iallreduce(MPI_IN_PLACE, small, 1, MPI_INT, MPI_SUM, WORLD, requests); /* reducing */
  if (wrong) small[0] = -1;
  MPI_Wait(requests, MPI_STATUS_IGNORE);
}

/* Buffers with gaps may be woven into each other. */
static void overlap(void) {
  MPI_Datatype strided;
  MPI_Type_vector(3, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  MPI_Irecv(small, 1, strided, 1 - rank, 0, WORLD, requests);
  MPI_Irecv(small + 1 + wrong, 1, strided, 1 - rank, 0, WORLD, requests + 1); /* overlap */
  for (int turn = 0; turn < 2; turn++) MPI_Send(large, 3, MPI_INT, 1 - rank, 0, WORLD);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  MPI_Type_free(&strided);
}

static void waiting(void) {
  MPI_Isend(small, 1, MPI_INT, 1 - rank, 0, WORLD, requests); /* waiting */
  MPI_Recv(small + 1, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
  if (!wrong) MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void stray(void) {
  if (rank == 0) MPI_Send(small, 1, MPI_INT, 1, 3, WORLD); /* stray */
  if (rank == 1 && !wrong) MPI_Recv(small, 1, MPI_INT, 0, 3, WORLD, MPI_STATUS_IGNORE);
}

static void leaks(void) {
  MPI_Comm comm;
  MPI_Group group;
  MPI_Datatype type;
  MPI_Op op;
  MPI_Win window;
  MPI_Comm_dup(WORLD, &comm);                                     /* leaks */
  MPI_Comm_group(comm, &group);                                   /* leaks */
  MPI_Type_contiguous(2, MPI_INT, &type);                         /* leaks */
  MPI_Op_create(add, 1, &op);                                     /* leaks */
  MPI_Send_init(small, 1, MPI_INT, 0, 0, WORLD, requests);        /* leaks */
  MPI_Win_create(small, 4, 1, MPI_INFO_NULL, WORLD, &window);     /* leaks */
  if (wrong) return;
  MPI_Comm_free(&comm), MPI_Group_free(&group), MPI_Type_free(&type), MPI_Op_free(&op);
  MPI_Request_free(requests), MPI_Win_free(&window);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  wrong = argc == 2;
#define CASE(name) if (!strcmp(argv[1], #name)) name();
  CASE(tag) CASE(argument) CASE(types) CASE(collective) CASE(sending) CASE(receiving)
  CASE(reducing) CASE(overlap) CASE(waiting) CASE(stray) CASE(leaks)
  return MPI_Finalize();
}
